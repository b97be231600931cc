//! The real screen, through a pseudo-terminal.

use crate::{shortcuts, support::*};

const CTRL_C: &str = "\x03";
const CTRL_G: &str = "\x07";
const ARMED: &str = "● ready";

/// Times differ from run to run; each is replaced by a mark of the same width.
fn steady(screen: &str) -> String {
    let times = regex_lite::Regex::new(r"\d\.\ds|Elapsed: \d+s +|denied in \w+ \w+|context +\d+%").unwrap();
    times.replace_all(screen, |found: &regex_lite::Captures<'_>| "~".repeat(found[0].len())).into_owned()
}

#[test]
fn a_goal_is_blocked_asked_about_and_achieved() {
    for size in [(80, 24), (120, 30)] {
        let mut rig = Rig::new();
        rig.script([say("All **done**."), bash("rm README.md"), say("Now it is gone.")], []);
        let mut screen = Screen::open(&rig, &["--no-sandbox"], size);
        screen.see("No goal set");
        screen.enter("/goal `test ! -e README.md` exits 0");
        insta::assert_snapshot!(format!("asking_{}", size.0), steady(&screen.see(ARMED)).split_once('\n').unwrap().1);
        screen.press("y").see("q Enter");
        insta::assert_snapshot!(
            format!("achieved_{}", size.0),
            steady(&screen.see("Goal achieved")).split_once('\n').unwrap().1
        );
        assert_eq!((screen.count_raw("\x07"), screen.count_raw("\x1b]2;goalgate: achieved")), (2, 1));
        assert_eq!(screen.enter("q").exit_code(), 0);
        screen.assert_restored();
    }
}

#[test]
fn a_baseline_is_skipped_and_a_bent_test_accepted_by_keys() {
    let mut rig = shortcuts::project();
    let mut screen = Screen::dashboard(rig.script([say("never").stalled(), bash(shortcuts::BEND)], []));
    screen.enter("/goal `sleep 600` exits 0").see("Enter skip the baseline");
    screen.press("\r").see("The baseline was skipped");
    until(|| "the worker to be asked".into(), || rig.worker().pop());
    screen.enter("/goal `sh tests/run.sh` exits 0");
    assert_has(
        &screen.see("review the change"),
        &["passing 2 → 3", "3 of 3 pass", "but with the old files back, it fails"],
    );
    screen.press("\x12").see("expect 3 9");
    screen.press("a").see("accepted: ");
}

#[test]
fn the_modal_refuses_by_default_takes_a_note_and_can_allow_for_the_session() {
    let mut rig = Rig::new();
    rig.sh("touch a b c");
    rig.script(["rm -f a", "rm -f b", "rm -f c", "rm -f c"].map(bash), []);
    let mut screen = Screen::dashboard(&rig);
    screen.enter("go");
    for (command, keys) in [("rm -f a", "\r"), ("rm -f b", "\tkeep it\r"), ("rm -f c", "a")] {
        screen.see(&format!("│ {command}"));
        screen.see(ARMED);
        screen.press(keys);
    }
    assert_has(&screen.see("Add it? [y/N]   ● ready"), &["Bash(rm -f c)"]);
    screen.press("y").see("done");
    assert_eq!(
        rig.results(),
        ["Permission denied by user", "Permission denied by user: keep it", "exit_code=0\n", "exit_code=0\n"]
    );
}

#[test]
fn ctrl_g_clears_and_sets_again_and_esc_pauses() {
    let mut rig = Rig::new();
    rig.script([say("first"), bash("echo $$ > pid; exec sleep 600")], [verdict(true, "late").stalled()]);
    let mut screen = Screen::dashboard(&rig);
    screen.enter("/goal it works").see("evaluating");
    until(|| "the evaluator".into(), || rig.judge().pop());
    screen.press(CTRL_G).see("Goal cleared: it works");
    screen.press(CTRL_G);
    let pid = rig.wait_for_file("pid");
    screen.press("\x1b").see("■ paused");
    until(|| "the command's end".into(), || (!is_alive(&pid)).then_some(()));
    assert!(!screen.enter("").see("Goal achieved").contains("late"));
}

#[test]
fn what_is_typed_pasted_run_or_edited_reaches_the_worker() {
    let mut rig = Rig::new();
    rig.script([bash("echo live-$((6*7)); until [ -e go ]; do sleep 0.01; done")], [])
        .set("EDITOR", "append")
        .program("append", "echo ' edited' >> \"$1\"");
    let mut screen = Screen::dashboard(&rig);
    screen.enter("!echo mine-$((6*7))").see("mine-42");
    screen.press("\x1b[200~一\r二\x1b[201~ @READ").see("@README.md");
    screen.press("\t\x05").see("edited");
    screen.enter("").see("live-42");
    screen.enter("use tabs").see("queued");
    rig.put("go", "");
    let second = until(|| "the second request".into(), || rig.worker().get(1).cloned());
    assert!(
        second.mentions("mine-42") && second.mentions("一\n二 @README.md  edited") && second.last_text() == "use tabs"
    );
}

#[test]
fn a_long_line_typed_in_one_burst_arrives_whole() {
    let mut rig = Rig::new();
    let line = "word ".repeat(20_000) + "end";
    Screen::dashboard(rig.script([say("heard")], [])).enter(&line).see("heard");
    assert_eq!(rig.worker()[0].last_text(), line);
}

#[test]
fn replies_can_be_copied_and_exported_and_escape_codes_stay_text() {
    let mut rig = Rig::new();
    rig.script([bash(r"printf '\033]2;taken\007'"), say("\x1b]2;taken\x07\n```sh\nls\n```")], []).set("NO_COLOR", "1");
    let mut screen = Screen::dashboard(&rig);
    screen.enter("go").see("│ ls");
    screen.enter("/copy code").enter("/export out.md").see("Exported to ~/shop/out.md");
    assert_eq!(
        [screen.count_raw("\x1b]2;taken"), screen.count_raw("\x1b]52;c;bHMK"), screen.count_raw("38;5;")],
        [0, 1, 0]
    );
    assert_has(&rig.get("out.md").unwrap(), &["## You\n\ngo", "```sh\nls\n```"]);
}

#[test]
fn the_rounds_view_shows_a_diff_and_rewinds() {
    let mut rig = Rig::new();
    rig.script([bash("echo fresh-$((6*7)) > a")], []).user_settings(&json!({"keys": {"rounds": "ctrl+k"}}));
    let mut screen = Screen::dashboard(&rig);
    screen.enter("/goal x").see("Goal achieved");
    screen.press("\x0b").see("+ fresh-42");
    screen.press("\x1b[A").see("All changes since the start");
    screen.press("r").see(ARMED);
    screen.press("y").see("Rewound to round 0");
    // The rewind is announced once its intent is on disk, which is before the files are back.
    until(|| "the file to go".into(), || rig.get("a").is_none().then_some(()));
}

#[test]
fn a_tiny_terminal_works_and_every_exit_restores_it() {
    let mut rig = Rig::new();
    assert_eq!(Screen::open(rig.script([say("漢字👩‍💻")], []), &["/goal x"], (3, 2)).exit_code(), 0);
    for stop in
        [|screen: &mut Screen| signal(screen.pid(), "TERM"), |screen: &mut Screen| drop(screen.press(CTRL_C).text())]
    {
        let mut screen = Screen::open(rig.script([say("never").stalled()], []), &["/goal x"], (80, 24));
        screen.see("working");
        screen.resize(3, 2);
        stop(&mut screen);
        assert_eq!(screen.exit_code(), 130);
        screen.assert_restored();
        screen.see("[goal] interrupted");
    }
}

#[test]
fn a_new_user_gets_from_an_empty_home_to_a_finished_goal() {
    let mut rig = Rig::new();
    rig.script([failure(404, "no such model"), say("ready"), say("worked"), verdict(true, "yes")], []);
    for name in ["MODEL_ID", "GOAL_EVALUATOR_MODEL_ID", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"] {
        rig.env.remove(name);
    }
    let mut screen = Screen::open(&rig, &[], (80, 24));
    screen.see("Welcome to goalgate");
    assert!(!screen.enter("").enter(&rig.server.url).enter(KEY).press("worker").see("worker").contains(KEY));
    assert_eq!(rig.worker().len(), 0);
    screen.enter("").see("no such model");
    screen.enter("").see("No goal set");
    screen.enter("/goal x").see("Goal achieved");
    assert_eq!(rig.sh("stat -c %a ../.config/goalgate/.env"), "600\n");
}

#[test]
fn the_board_puts_those_waiting_first_and_opens_an_idle_one() {
    let mut rig = Rig::new();
    rig.script([], [say(r#"{"ok": false, "needs_user": true, "reason": "which region?"}"#)]).run(&["/goal ship it"]);
    let mut other = rig.script([say("never").stalled()], []).start(&["/goal the other job"]);
    let mut screen = Screen::open(&rig, &["board"], (100, 24));
    let board = screen.see("● working");
    assert!(board.find("which region?").unwrap() < board.find("the other job").unwrap(), "{board}");
    screen.press("\x1b[F\r").see("open in a goalgate already");
    assert_has(&screen.enter("\x1b[5~").see("Goal active"), &["ship it", "Enter resume"]);
    other.kill().and_then(|()| other.wait()).unwrap();
}

#[test]
fn the_demo_needs_nothing_and_ends_true_whatever_the_answer() {
    let mut rig = Rig::new();
    rig.env.retain(|name, _| ["PATH", "HOME", "TMPDIR"].contains(&name.as_str()));
    for args in [&["demo"][..], &["demo", "--yes"]] {
        let ran = rig.run(args);
        assert_eq!(ran.ending(), ("achieved", 0));
        assert_has(&ran.err, &["come from a script", "overrules the evaluator's yes"]);
    }
    assert_eq!(rig.sh("git status --porcelain; ls -A \"$HOME\" \"$TMPDIR\" | grep -vc :"), "2\n");
}
