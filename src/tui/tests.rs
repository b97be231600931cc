//! Every pane and state, on a fixed clock.

mod hostile;
mod scene;

use std::{ops::Range, time::Duration};

use crossterm::event::{Event as Input, KeyCode, KeyModifiers};
use goalgate::protocol::Answer;
use ratatui::Frame;
use scene::{Scene, call, goal, long_diff, paint, question, under_review, with_card, with_ending, with_team};
use serde_json::{Value, json};

use super::{board, setup::Form};
use crate::view::State;

const REPLY: &str = "## The cause

The timeout is compared in the **wrong unit**; see [the spec](https://example.com).

```python
if age > TIMEOUT * 60:  # minutes
```

| Case | Before |
|---|---|
| login | fails |

1. one
   - [x] two

> quoted";

fn snapshot(name: &str, mut draw: impl FnMut(&mut Frame<'_>)) {
    let screens = [(80, 24), (130, 32)].map(|size| {
        let buffer = paint(size, &mut draw);
        let rows =
            buffer.content.chunks(size.0.into()).map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
        rows.map(|row| format!("{}\n", row.trim_end())).collect::<String>()
    });
    insta::assert_snapshot!(name, screens.join("\n"));
}

#[test]
fn every_state_and_pane() {
    let doing = |activity: Value| Scene::working().after([activity]);
    let paused = || json!({"paused": true});
    let running = [
        call("c", "bash", json!({"command": "make"})),
        json!({"type": "tool_started", "id": "c"}),
        json!({"type": "tool_progress", "id": "c", "tail": "10%\r80%"}),
    ];
    let activity = |state: &str| doing(json!({"type": "activity", "state": state}));
    let diff = "diff --git a/a.py b/a.py\nindex 1..2\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-old\n+new\n";
    let diff = json!({"type": "output", "format": "diff", "text": diff});
    let reply = json!([{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": REPLY}]);
    let job = json!({"type": "helper", "name": "job_1", "doing": "cargo build"});
    let retry = json!({"type": "activity", "state": "retrying", "seconds": 8.0, "reason": "HTTP 529: overloaded"});
    let failed = json!({"active": false, "failed": true, "reason": "The service is gone."});
    for (name, mut scene) in [
        ("no_goal", Scene::empty()),
        ("working", Scene::working().after(running).waiting(2000)),
        ("markdown", Scene::empty().after([json!({"type": "assistant", "content": reply})])),
        ("checking", activity("checking")),
        ("evaluating_with_no_check", activity("evaluating").after([goal(json!({"terms": {}, "same_rounds": 3}))])),
        ("waiting_for_a_job", activity("waiting").after([job])),
        ("retrying", doing(retry).waiting(3000)),
        ("asking", doing(question("rm -r\tbuild\u{200b}")).waiting(600)),
        ("asking_unarmed", doing(question(&"rm a\n".repeat(40))).typing("use ta")),
        ("confirming_a_rule", doing(question("rm -r build")).waiting(600).typing("a").waiting(600)),
        ("paused", Scene::ended("paused", "", paused())),
        ("needs_the_user", Scene::ended("paused", "Which region?", json!({"paused": true, "reason": "Which region?"}))),
        ("at_a_limit", Scene::ended("limit", "goal remains active, but its token budget is spent", paused())),
        ("error", Scene::ended("error", "worker (m): HTTP 401: invalid key", paused())),
        ("achieved", Scene::ended("achieved", "", json!({"active": false, "met": true, "reason": "All 43 pass."}))),
        ("failed", Scene::ended("failed", "", failed)),
        ("details", Scene::working().ctrl('o')),
        ("search", Scene::working().ctrl('f').typing("FIRST")),
        ("rounds", Scene::working().ctrl('r').after([diff])),
        ("card", with_card()),
        ("review", under_review().ctrl('r').after([long_diff()])),
        ("long_diff", Scene::empty().after([long_diff()]).pressing(KeyCode::Down, KeyModifiers::NONE)),
        ("ending", with_ending()),
        (
            "suggestion",
            Scene::working().after([goal(json!({"terms": {}})), json!({"type": "suggestion", "command": "make test"})]),
        ),
        ("team_on_the_panel", with_team()),
        ("team", with_team().ctrl('t')),
        ("menu", Scene::working().typing("/g")),
        ("help", Scene::empty().pressing(KeyCode::F(1), KeyModifiers::NONE)),
    ] {
        snapshot(name, |frame| scene.app.draw(frame, scene.now));
    }
    snapshot("first_run", |frame| Form::new("~/.config/goalgate/.env".into()).draw(frame));
    let entry = |state, title: &str| board::Entry {
        id: String::new(),
        folder: "/".into(),
        place: "~/shop".into(),
        state,
        is_open: state == State::WaitingForYou,
        title: title.into(),
        reason: "two tests still fail".into(),
        spend: "14000 tokens · $0.04".into(),
        age: Duration::from_secs(4000),
    };
    let mut board = board::Board::default();
    board.entries =
        Some(vec![entry(State::WaitingForYou, "the release is out"), entry(State::AtLimit, "`npm test` passes")]);
    snapshot("board", |frame| board.draw(frame));
}

#[test]
fn every_line_of_a_long_plan_can_be_read() {
    let text: String = (1..=40).map(|n| format!("- step {n}.\n")).collect();
    let plans = json!({"type": "plans", "plans": [{"request": "req_1", "teammate": "ada", "text": text}]});
    let mut scene = with_team().after([plans]).ctrl('t');
    let mut seen = String::new();
    for _ in 0..10 {
        seen += &format!("{:?}", paint((80, 24), |frame| scene.app.draw(frame, scene.now)));
        scene = scene.pressing(KeyCode::PageDown, KeyModifiers::NONE);
    }
    assert!(seen.contains("of 40") && (1..=40).all(|n| seen.contains(&format!("step {n}."))), "{seen}");
}

#[test]
fn typing_never_answers_the_modal() {
    let asked = || Scene::working().after([question("rm a")]);
    let typed = (0..20).fold(asked(), |scene, _| scene.waiting(400).typing("y"));
    assert!(typed.answers().is_empty() && typed.app.input.text() == "y".repeat(20));
    let typed = typed.waiting(1400).typing("y");
    assert!(typed.answers().is_empty());
    assert_eq!(typed.waiting(1500).typing("y").answers(), [&Answer::Yes]);

    let mut pasted = asked().waiting(600);
    pasted.app.handle(&Input::Paste("y".into()), pasted.now);
    assert!(pasted.typing("y").answers().is_empty());
    assert_eq!(asked().waiting(600).typing("ay").app.input.text(), "ay");
}

#[test]
fn an_idle_screen_never_wakes_and_a_working_one_ticks() {
    let idle = Scene::ended("paused", "", json!({"paused": true}));
    let working = Scene::working().waiting(300);
    assert_eq!(idle.app.next_change(idle.now), None);
    assert_eq!(working.app.next_change(working.now), Some(working.now + Duration::from_millis(700)));
}

#[test]
fn a_view_that_is_scrolled_back_holds_still() {
    let text = |rows: Range<u32>| rows.map(|n| format!("row {n}\n\n")).collect::<String>();
    let mut scene = Scene::empty()
        .after([json!({"type": "text_delta", "text": text(0..100)})])
        .pressing(KeyCode::PageUp, KeyModifiers::NONE);
    let before = paint((80, 24), |frame| scene.app.draw(frame, scene.now));
    let mut scene = scene.after([
        json!({"type": "text_delta", "text": text(100..2000)}),
        json!({"type": "assistant", "content": [{"type": "text", "text": text(0..2000)}]}),
    ]);
    assert_eq!(paint((80, 24), |frame| scene.app.draw(frame, scene.now)), before);
    assert_eq!(scene.app.transcript.last_reply(), Some(text(0..2000)));
}

#[test]
fn the_draft_has_readlines_keys() {
    let text = |scene: Scene| scene.app.input.text();
    assert_eq!(text(Scene::empty().typing("wrong words").ctrl('u').typing("right")), "right");
    assert_eq!(
        text(Scene::empty().typing("b c").ctrl('a').typing("a").ctrl('f').typing("-").ctrl('e').typing("d")),
        "ab- cd"
    );
    assert_eq!(text(Scene::empty().typing("see src/a.rs").ctrl('w').ctrl('a').ctrl('y').ctrl('k')), "src/a.rs");
}

#[test]
fn the_chart_with_few_rounds_and_with_many() {
    let terms = json!({"metric": {"command": "python bench.py", "direction": "minimize"}, "target": {"times": 0.4}});
    for rounds in [3, 300] {
        let attempt = |round: u32| {
            let best = 100.0 - 50.0 * f64::from(round) / f64::from(rounds);
            let is_kept = round == 0 || round % (rounds / 8 + 2) == 1;
            let score = if is_kept { best } else { best + f64::from(round * 7 % 11 * 10) };
            json!({"type": "score", "round": round, "score": score, "fate": if is_kept { "kept" } else { "rejected" }})
        };
        let goal = goal(json!({"condition": "parsing is faster", "terms": terms, "parts": [], "reason": "50, kept"}));
        let mut scene = Scene::empty().after([goal]).after((0..=rounds).map(attempt));
        snapshot(&format!("chart_of_{rounds}"), |frame| scene.app.draw(frame, scene.now));
    }
}
