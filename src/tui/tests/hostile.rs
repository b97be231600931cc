//! Arbitrary text and keys, at any size, against the borders.

use crossterm::event::{Event as Input, KeyCode, KeyModifiers};
use goalgate::text;
use proptest::prelude::*;
use ratatui::{
    buffer::{Buffer, CellWidth},
    layout::Position,
};
use serde_json::{Value, json};

use super::scene::{Scene, call, goal, paint, question};

fn hostile_text() -> impl Strategy<Value = String> {
    let pieces = concat!(
        "(漢|👩‍💻|🇯🇵|❤️|ﾞ|e\u{301}|\u{202e}|\x1b\\[2J|\x1b\\[31m|\x1b\\]2;t\x07|\r|\n|\n\n|\t|",
        "```|```rs\n|\\*\\*|> |- |\\|a\\|\n\\|-\\|\n|\\[|<b>| |word|@|/){0,40}",
    );
    (pieces, prop::option::weighted(0.004, Just(1 << 20)))
        .prop_map(|(text, long)| text + &"x".repeat(long.unwrap_or(0)))
}

#[derive(Clone, Debug)]
enum Step {
    Event(usize, String),
    Paste(String),
    Key(KeyCode, KeyModifiers),
}

fn steps() -> impl Strategy<Value = Step> {
    use KeyCode::*;
    let plain = prop::sample::select(vec![
        Enter,
        Esc,
        Up,
        Down,
        Left,
        Backspace,
        Tab,
        PageUp,
        PageDown,
        F(1),
        Char('漢'),
        Char('/'),
        Char('a'),
        Char('@'),
    ]);
    let chords = prop::sample::select(vec!['o', 'r', 'f', 'c', 'j', 'w', 'y']);
    prop_oneof![
        4 => (0usize..8, hostile_text()).prop_map(|(kind, text)| Step::Event(kind, text)),
        1 => hostile_text().prop_map(Step::Paste),
        3 => plain.prop_map(|code| Step::Key(code, KeyModifiers::NONE)),
        1 => chords.prop_map(|letter| Step::Key(Char(letter), KeyModifiers::CONTROL)),
    ]
}

fn events_of(kind: usize, text: &str) -> Vec<Value> {
    let finished = |output: Value| vec![call("x", text, json!({"command": text})), output];
    match kind {
        0 => vec![json!({"type": "text_delta", "text": text})],
        1 => vec![json!({"type": "assistant", "content": [{"type": "text", "text": text}]})],
        2 => finished(json!({"type": "tool_finished", "id": "x", "content": text, "exit_code": 0})),
        3 => finished(json!({"type": "tool_finished", "id": "x", "diff": text})),
        4 => {
            let part = json!({"text": text::head(text, 200), "met": false});
            vec![goal(json!({"condition": text::head(text, 4000), "reason": text, "parts": [part]}))]
        }
        5 => vec![question(text)],
        6 => vec![json!({"type": "answered", "id": 1}), json!({"type": "user", "origin": "user", "text": text})],
        _ => vec![json!({"type": "output", "format": "diff", "text": text})],
    }
}

/// Down from each top right corner runs a border, which no wide character may overlap.
fn borders_are_whole(buffer: &Buffer) -> bool {
    let symbol = |x: u16, y: u16| buffer.cell((x, y)).map_or("", |cell| cell.symbol());
    let mut corners = buffer.area.positions().filter(|at| symbol(at.x, at.y) == "╮");
    corners.all(|Position { x, y: top }| {
        let mut rows = (top + 1..buffer.area.height).take_while(|&y| !matches!(symbol(x, y), "╯" | "╮" | "─"));
        rows.all(|y| symbol(x, y) == "│" && symbol(x - 1, y).cell_width() <= 1)
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded(48))]
    #[test]
    fn nothing_panics_escapes_or_breaks_a_border(
        steps in prop::collection::vec((steps(), 0u16..140, 0u16..40), 1..25),
    ) {
        let mut scene = Scene::working();
        for (step, width, height) in steps {
            match step {
                Step::Event(kind, text) => scene = scene.after(events_of(kind, &text)),
                Step::Paste(text) => scene.app.handle(&Input::Paste(text), scene.now),
                Step::Key(code, modifiers) => scene = scene.pressing(code, modifiers),
            }
            let buffer = paint((width, height), |frame| scene.app.draw(frame, scene.now));
            prop_assert!(buffer.content.iter().all(|cell| !cell.symbol().contains(char::is_control)));
            prop_assert!(width < 20 || height < 24 || borders_are_whole(&buffer), "{:?}", buffer);
        }
    }
}
