//! The gate's decisions, budgets, and how a one-shot run ends.

use crate::support::*;

#[test]
fn without_a_goal_nothing_is_judged() {
    let mut rig = Rig::new();
    let ran = rig.script([say("hello \x1b[2J")], []).run(&["hi"]);
    assert_eq!((ran.code, ran.out.as_str(), rig.judge().len()), (0, "hello ␛[2J\n", 0));
}

#[test]
fn a_block_goes_back_into_the_same_history() {
    let mut rig = Rig::new();
    rig.script(
        [say("one").thinking(), Reply::default(), say("two").thinking()],
        [verdict(false, "no proof"), verdict(false, "still none")],
    );
    let ran = rig.run(&["/goal it works"]);
    assert_eq!(
        ran.out,
        "two\n[gate] judged: no check was run, so this is the evaluator's word\n[goal] achieved: looks done\n"
    );
    assert_eq!(
        rig.worker()[1].last_text(),
        "[Goal still active]\nCondition: it works\nEvaluator: no proof\n\
         Continue working and surface the missing evidence."
    );
    assert!(rig.worker()[2].mentions("signature"));
    assert_eq!((rig.judge()[0].tools().len(), &rig.judge()[0].body["max_tokens"]), (0, &json!(16_000)));
}

#[test]
fn each_ending_has_its_status_and_exit_code() {
    let no = |extra: &str| say(&format!(r#"{{"ok": false, "reason": "r"{extra}}}"#));
    for (judge, setting, expected) in [
        (no(r#", "impossible": true"#), "", ("failed", 3)),
        (no(r#", "needs_user": true"#), "", ("paused", 4)),
        (no(""), "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", ("limit", 4)),
        (no(""), "MAX_TURNS", ("max_turns", 4)),
        (say("yes!"), "", ("error", 1)),
        (failure(403, "not allowed"), "", ("error", 1)),
    ] {
        let mut rig = Rig::new();
        rig.endless([], vec![judge; 3]).set(if setting.is_empty() { "UNUSED" } else { setting }, "1");
        assert_eq!(rig.run(&["/goal it works"]).ending(), expected);
        let heading = if expected.0 == "failed" {
            "Goal failed: it works\nReason: r\n"
        } else {
            "Goal active: it works\nElapsed: 0s\nEvaluations: 0\nTokens: 0\n"
        };
        assert_has(&rig.run(&["-c", "/goal"]).out, &[heading]);
    }
}

#[test]
fn an_evaluator_that_thinks_too_long_gets_more_room() {
    let mut rig = Rig::new();
    assert_eq!(rig.script([], [Reply::default().thinking().stopping("max_tokens")]).run(&["/goal x"]).code, 0);
    assert_eq!(rig.judge()[1].body["max_tokens"], 32_000);
}

#[test]
fn json_reports_each_change_of_state_and_ends_with_the_result() {
    let out = Rig::new().script([], [verdict(false, "no")]).run(&["--json", "/goal x"]).out;
    let events: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let states = events
        .iter()
        .filter(|event| event["type"] == "goal_status")
        .map(|e| json!([e["active"], e["met"], e["iterations"], e["tokens"]]));
    assert_eq!(states.collect::<Value>(), json!([[true, false, 0, 0], [true, false, 1, 120], [false, true, 2, 240]]));
    assert_eq!(
        (&events.last().unwrap()["type"], &events.last().unwrap()["status"]),
        (&json!("result"), &json!("achieved"))
    );
}

#[test]
fn an_empty_or_mistyped_goal_is_bad_usage() {
    let rig = Rig::new();
    for line in
        ["/goal ", "/goal clear", "/goal --tokns 5 x", "/goal --cost 5 x", "/goal --protect nothing x", "/gaol x", ""]
    {
        assert_eq!(rig.run(&[line]).code, 2, "{line}");
    }
    assert_eq!(
        (rig.run(&["/goal"]).out.as_str(), rig.worker().len(), rig.run(&["-c", "hi"]).code),
        ("No goal set\n", 0, 2)
    );
}

#[test]
fn a_budget_stays_spent_across_a_restart_until_it_is_raised() {
    let mut rig = Rig::new();
    rig.script((0..4).map(|n| bash(&format!("echo {n}"))), []);
    assert_has(
        &rig.run(&["/goal --tokens 200 x"]).out,
        &["[gate] to go on: /goal resume --tokens 440", "[goal] limit"],
    );
    assert_eq!((rig.run(&["-c", "/goal resume"]).ending(), rig.worker().len()), (("limit", 4), 2));
    rig.run(&["-c", "/goal resume --tokens 440"]);
    assert_eq!(rig.worker().len(), 4);
}

#[test]
fn cost_and_time_are_budgets_too() {
    let mut rig = Rig::new();
    let price = json!({"input": 10_000, "output": 0});
    rig.user_settings(&json!({"prices": {"worker": price, "judge": price}}));
    assert_has(&rig.script([], [verdict(false, "no")]).run(&["/goal --cost 2.5 x"]).out, &["($3.00 of $2.50)"]);
    assert_has(
        &rig.script([bash("sleep 600")], []).run(&["/goal --time 1s x"]).out,
        &["limit: goal remains active, but its time budget"],
    );
}

#[test]
fn going_nowhere_is_pointed_out_and_then_stopped() {
    let mut rig = Rig::new();
    rig.script([], vec![verdict(false, "no"); 3]).run(&["/goal x"]);
    assert_eq!(rig.worker().iter().position(|request| request.mentions("Change approach")), Some(3));

    rig.script((0..12).map(|n| bash(["echo a", "echo b"][n % 2])), []).set("GOALGATE_REPEAT_LIMIT", "6");
    assert_eq!((rig.run(&["/goal x"]).ending(), rig.worker().len()), (("limit", 4), 12));
    assert_eq!(rig.worker().iter().position(|request| request.mentions("Going nowhere")), Some(10));
}

#[test]
fn the_report_is_fenced_masked_and_written_on_sigterm() {
    let mut rig = Rig::new();
    rig.script([write("new.txt", "x"), say("done"), bash("echo $$ > pid; sleep 600")], [])
        .set("CI_TOKEN", "hunter2-hunter2")
        .set("GOALGATE_PASS_ENV", "CI_TOKEN");
    let child =
        rig.start(&["--report", "../report.md", "/goal --check 'echo \"$CI_TOKEN\" \\`\\`\\`; false' it works"]);
    rig.wait_for_file("pid");
    signal(child.id(), "TERM");
    assert_eq!(Rig::finish(child).ending(), ("interrupted", 130));
    let report = rig.get("../report.md").unwrap();
    assert_has(
        &report,
        &["## Goal: interrupted", "````text\n[masked by goalgate] ```\n````", "Round 1, block", "added new.txt"],
    );
    assert_eq!(rig.run(&["report"]).out.trim_end(), report.trim_end());
    assert_eq!(
        serde_json::from_str::<Value>(&rig.run(&["report", "--json"]).out).unwrap()["checks"][0]["exit_code"],
        1
    );
}
