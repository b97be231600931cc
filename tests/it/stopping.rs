//! Stopping at awkward moments, and what must never slip past the gate or the budgets.

use crate::support::*;

const ARMED: &str = "● ready";
const ESCAPE: &str = "\x1b";

fn json_events(out: &str) -> Vec<Value> {
    out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_pause_at_a_checks_question_loses_no_check() {
    let rig = Rig::new();
    let mut screen = Screen::dashboard(&rig);
    screen.enter("/goal --rounds 1 `rm -f stale.out && false` exits 0").see(ARMED);
    screen.press("\x03").see("■ paused");
    screen.enter("").see(ARMED);
    screen.press("y").see("at a limit");
}

#[test]
fn a_new_goal_takes_the_old_question_away() {
    let mut rig = Rig::new();
    rig.sh("touch first second");
    let mut screen = Screen::dashboard(rig.script([bash("rm -f first"), bash("rm -f second")], []));
    screen.enter("go").see("│ rm -f first");
    screen.enter("/goal something else").see("│ rm -f second");
    screen.see(ARMED);
    screen.press("y").see("Goal achieved");
    assert_eq!(rig.results(), ["Interrupted while waiting for permission.", "exit_code=0\n"]);
}

#[test]
fn a_command_typed_mid_run_is_ended_by_escape() {
    let mut rig = Rig::new();
    let mut screen = Screen::dashboard(rig.script([say("never").stalled()], []));
    screen.enter("go").enter("!echo $$ > pid; exec sleep 600");
    let pid = rig.wait_for_file("pid");
    until(|| "the request".into(), || rig.worker().pop());
    screen.press(ESCAPE).see("Interrupted.");
    until(|| "the command's end".into(), || (!is_alive(&pid)).then_some(()));
}

#[test]
fn a_side_task_that_outlasts_the_run_still_reports() {
    let mut rig = Rig::new();
    let slow = json!({"command": "sh", "args": ["-c", "echo > started; until [ -e fail ]; do sleep 0.01; done"]});
    rig.user_settings(&json!({"mcpServers": {"slow": slow}}));
    let mut screen =
        Screen::dashboard(rig.script([bash("until [ -e started ]; do sleep 0.01; done"), say("over")], []));
    screen.enter("go").see("bash until");
    screen.enter("/mcp slow").see("q Enter");
    rig.put("fail", "");
    screen.see("MCP server slow:");
}

#[test]
fn a_stop_during_a_prompt_hook_loses_no_briefing_even_across_a_restart() {
    let rig = Rig::new();
    let hook = json!({"hooks": [{"type": "command", "command": "[ -e heard ] || { echo > heard; sleep 600; }"}]});
    rig.user_settings(&json!({"hooks": {"UserPromptSubmit": [hook]}}));
    let child = rig.start(&["/goal --protect README.md --check true the-condition"]);
    rig.wait_for_file("heard");
    signal(child.id(), "INT");
    assert_eq!(Rig::finish(child).code, 130);
    assert_eq!(rig.run(&["-c", "go on"]).code, 0);
    let first = &rig.worker()[0];
    assert!(["the-condition", "must exit 0: true", "as they began: README.md"].iter().all(|text| first.mentions(text)));
}

/// Returns the rig, and a rewind that has put back its first file.
fn rewind_in_flight() -> (Rig, std::process::Child) {
    let mut rig = Rig::new();
    for n in 0..3000 {
        rig.put(&format!("many/{n:04}"), "old\n");
    }
    rig.script([bash("sed -i s/old/new/ many/*")], []).run(&["/goal x"]);
    let child = rig.start(&["-c", "--yes", "/rewind 0"]);
    let has_begun = || (rig.get("many/0000").unwrap() == "old\n").then_some(());
    look_every(std::time::Duration::from_micros(200), || "the first file".into(), has_begun);
    (rig, child)
}

#[test]
fn a_signal_lets_a_rewind_finish() {
    let (rig, child) = rewind_in_flight();
    signal(child.id(), "INT");
    assert_has(&Rig::finish(child).out, &["To undo: /rewind 1002"]);
    assert_eq!(rig.sh("cat many/* | uniq -c | tr -d ' '"), "3000old\n");
}

#[test]
fn a_killed_rewind_is_finished_at_the_next_start_and_spares_a_later_edit() {
    let (rig, mut child) = rewind_in_flight();
    child.kill().and_then(|()| child.wait()).unwrap();
    rig.put("many/2999", "mine\n");
    let was_cut_off = rig.get("many/2998").unwrap() == "new\n";
    let said = rig.run(&["-c", "/goal"]).err;
    assert!(!was_cut_off || said.contains("is now finished, but for many/2999. To undo: /rewind 1002"), "{said}");
    assert_eq!(rig.sh("cat many/* | uniq -c | tr -d ' '; ls -A many | wc -l"), "2999old\n1mine\n3000\n");
}

#[test]
fn a_yes_is_void_if_the_tree_moved_while_the_evaluator_thought() {
    for (check, change) in [("grep -qx scratch README.md", "README.md"), ("test ! -e blocker", "blocker")] {
        let mut rig = Rig::new();
        let file = rig.work.join(change);
        let meanwhile = computed(move |_| std::fs::write(&file, "moved").map(|()| verdict(true, "yes")).unwrap());
        let ran = rig.script([], [meanwhile]).run(&[&format!("/goal --rounds 1 --check '{check}' x")]);
        assert_eq!(ran.ending(), ("limit", 4), "{check}");
        assert_has(&ran.err, &[&format!("changed meanwhile: {change}")]);
    }
}

#[test]
fn a_log_that_never_keeps_still_is_named_and_blocks_nothing() {
    let mut rig = Rig::new();
    let log = rig.work.join("dev.log");
    let logs =
        computed(move |_| std::fs::write(&log, fastrand::u64(..).to_string()).map(|()| verdict(true, "y")).unwrap());
    let ran = rig.script([], [logs.clone(), logs]).run(&["/goal `true` exits 0"]);
    assert_has(&ran.out, &["[gate] verified", "[gate] still changing: dev.log", "[goal] achieved"]);
}

#[test]
fn a_new_file_of_the_checks_own_costs_no_second_round() {
    let rig = Rig::new();
    assert_eq!((rig.run(&["/goal --check 'touch report.xml' x"]).code, rig.judge().len()), (0, 1));
}

#[test]
fn cut_streams_count_against_the_budget_and_end_the_retries() {
    let cut = Reply { cut_after: Some(3), input_tokens: Some(50_000), ..say("a long answer") };
    let mut rig = Rig::new();
    assert_has(&rig.script([cut.clone()], []).run(&["/goal --tokens 1000 x"]).out, &["limit", "(50000 of 1000)"]);
    assert_eq!(rig.worker().len(), 1);
    assert_has(&rig.script([], [cut]).run(&["/goal --tokens 1000 x"]).out, &["limit", "(50120 of 1000)"]);
    assert_eq!(rig.judge().len(), 1);
}

#[test]
fn a_turn_that_is_paused_for_ever_is_an_error() {
    let mut rig = Rig::new();
    let ran = rig.script(vec![say("hm").stopping("pause_turn"); 11], []).run(&["/goal x"]);
    assert_eq!(ran.ending(), ("error", 1));
}

#[test]
fn only_this_goals_tasks_are_its_open_work() {
    let mut rig = Rig::new();
    let create = |subject| call("create_task", json!({"subject": subject}));
    rig.script([create("another session's")], []).run(&["go"]);
    rig.script([create("an earlier goal's")], []).run(&["/goal first"]);
    rig.script([create("its own")], vec![verdict(false, "no"); 2]).run(&["-c", "/goal --rounds 1 second"]);
    rig.script([], []).run(&["-c", "/goal resume"]);
    assert_eq!(rig.judge()[0].facts()["open_todos_and_tasks"], json!(["task, pending: its own"]));
}

#[test]
fn globs_that_cannot_be_read_on_reopening_never_pass() {
    let mut rig = Rig::new();
    rig.script([], vec![verdict(false, "no"); 2]).run(&["/goal --rounds 1 --protect README.md x"]);
    let log = std::fs::read_to_string(rig.log()).unwrap();
    std::fs::write(rig.log(), log.replace(r#""protect":["README.md"]"#, r#""protect":["[z-a]"]"#)).unwrap();
    let ran = rig.script([], []).run(&["-c", "/goal resume"]);
    assert_eq!(ran.ending(), ("error", 1));
    assert_has(&ran.out, &["can't compare the protected files", "[z-a]"]);
}

#[test]
fn a_write_in_a_worktree_is_no_change_to_the_projects_own_tree() {
    let mut rig = Rig::new();
    let on_task = |tool: &'static str| {
        computed(move |request| {
            let name = (tool == "create_worktree").then_some("side");
            call(tool, json!({"name": name, "task_id": ids(request, "task_")[0]}))
        })
    };
    let create = call("create_task", json!({"subject": "aside"}));
    let steps = [bash("true"), create, on_task("create_worktree"), on_task("claim_task"), write("aside.txt", "x")];
    let events = json_events(&rig.script(steps, []).run(&["--json", "/goal x"]).out);
    assert_eq!(events.iter().find(|event| event["type"] == "file_written").unwrap()["worktree"], "side");
    let facts = rig.judge()[0].facts();
    assert_eq!((&facts["commands"][0]["stale"], &facts["files"]), (&Value::Null, &json!([])));
}

#[test]
fn a_worktree_meets_the_rules_for_making_a_branch() {
    for rule in ["Bash(git worktree *)", "create_worktree"] {
        let mut rig = Rig::new();
        rig.user_settings(&json!({"permissions": {"deny": [rule]}}));
        let results = rig.results_of(&[], [call("create_worktree", json!({"name": "side", "task_id": "t"}))]);
        assert_eq!(results, [format!("Permission denied by rule: {rule}")]);
    }
}

#[test]
fn json_names_the_session_and_ties_each_command_to_its_run() {
    let rig = Rig::new();
    let events = json_events(&rig.run(&["--json", "hi"]).out);
    let of = |kind: &str| events.iter().find(|event| event["type"] == kind).unwrap();
    assert!(rig.log().parent().unwrap().ends_with(events[0]["id"].as_str().unwrap()));
    assert_eq!(of("served"), &json!({"type": "served", "command": 1, "run": 1, "refusal": null}));
    assert_eq!(of("run_ended"), &json!({"type": "run_ended", "run": 1, "status": "allow"}));
}

#[test]
fn the_debug_log_has_each_request_and_reply_and_no_key() {
    let mut rig = Rig::new();
    rig.script([failure(500, "it broke"), say(&format!("the key is {KEY}"))], [])
        .set("GOALGATE_LOG", "debug")
        .run(&["hi"]);
    let log = std::fs::read_to_string(rig.log().with_file_name("debug.log")).unwrap();
    assert_has(&log, &["POST http://127.0.0.1", "max_tokens", "it broke", "the key is [masked"]);
    assert!(!log.contains(KEY));
    assert_has(&rig.set("GOALGATE_LOG", "loud").run(&["hi"]).err, &["GOALGATE_LOG is `loud`"]);
}

#[test]
fn the_evaluator_can_have_an_address_and_a_key_of_its_own() {
    let mut rig = Rig::new();
    let other = Server::start(verdict(true, "from afar"));
    assert_has(&rig.set("GOAL_EVALUATOR_BASE_URL", &other.url).run(&["/goal x"]).out, &["from afar"]);
    rig.set("GOAL_EVALUATOR_API_KEY", "the-evaluators-own").run(&["/goal x"]);
    let keys: Vec<_> =
        other.requests_to("judge").iter().map(|request| request.headers.get("x-api-key").cloned()).collect();
    assert_eq!(keys, [None, Some("the-evaluators-own".into())]);

    rig.set("GOAL_EVALUATOR_BASE_URL", "").put(".env", format!("GOAL_EVALUATOR_BASE_URL={}\n", other.url));
    assert_has(&rig.run(&["/goal x"]).err, &["not trusted", "GOAL_EVALUATOR_API_KEY"]);
}
