//! Goals with a number.

use crate::support::*;

const GOAL: &str = "/goal --minimize 'sh bench.sh'";

/// Each line is one attempt.
fn with_attempts(bench: &str, lines: &[&str], judge: impl IntoIterator<Item = Reply>) -> Rig {
    let mut rig = Rig::new();
    rig.put("size", "100\n");
    rig.put("bench.sh", bench);
    rig.commit();
    rig.script(lines.iter().flat_map(|line| [bash(line), say(&format!("I tried {line}"))]), judge);
    rig
}

fn scores(ran: &Ran) -> Vec<Value> {
    let events = ran.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["type"] == "score").collect()
}

#[test]
fn gains_are_kept_and_the_rest_is_taken_back_until_the_target() {
    let attempts =
        ["echo 80 > size", "echo 90 > size; touch junk", "echo none > size", "echo $(($(cat size) - 30)) > size"];
    let rig = with_attempts("echo size: $(cat size); echo took 7 >&2", &attempts, []);
    let ran = rig.run(&[&format!("{GOAL} --target 0.5x it is smaller")]);
    assert_eq!((ran.ending(), rig.get("junk")), (("achieved", 0), None));
    assert_has(&ran.out, &["score: 100 → 50 (−50%), no noise; the best is round 4"]);
    let told = rig.worker().last().unwrap().body.to_string();
    assert_has(
        &told,
        &["I tried echo 90", "90, taken back: it is worse than the best round (80)", "printed no number"],
    );
    assert_eq!(
        rig.judge().iter().map(|request| request.facts()["scores"]["now"].clone()).collect::<Vec<_>>(),
        [80.0, 50.0]
    );
    assert_has(&rig.run(&["-c", "/diff 3"]).out, &["-80\n+none"]);
    assert_has(&rig.run(&["report"]).out, &["100 → 50", "Round 2: `90, taken back"]);
}

#[test]
fn a_failing_check_an_edited_benchmark_and_a_shortcut_gain_nothing() {
    let attempts = ["echo 1 > size; rm README.md", "echo 'echo 1' > bench.sh", "echo 2 > size"];
    let rig = with_attempts("cat size", &attempts, [verdict(false, "hard-coded")]);
    let ran = rig.run(&[&format!("{GOAL} --rounds 3 --check 'test -f README.md' it is smaller")]);
    assert_eq!((ran.ending(), rig.sh("git status --short")), (("limit", 4), String::new()));
    assert_has(&ran.err, &["exited 1", "measured with round 0's bench.sh", "hard-coded"]);
}

#[test]
fn with_no_target_a_plateau_after_a_gain_is_achieved_on_the_best_round() {
    let rig = with_attempts("cat size", &["echo 50 > size", "echo 120 > size", "echo 130 > size; rm README.md"], []);
    let ran = rig.run(&["/goal --maximize 'sh bench.sh' --rounds 2 --check 'test -f README.md' it is larger"]);
    assert_eq!((ran.ending(), rig.get("size").unwrap()), (("achieved", 0), "120\n".into()));
    assert_has(&ran.out, &["100 → 120 (+20%)", "`test -f README.md` (exit 0"]);
}

#[test]
fn a_noisy_score_is_run_in_turn_with_the_best_tree() {
    let bench = "echo x >> runs; echo $(($(cat size) + $(wc -l < runs) % 3))";
    let rig = with_attempts(bench, &["echo idle > notes", "echo 60 > size"], []);
    let ran = rig.run(&["--json", &format!("{GOAL} --target 70 it is smaller")]);
    let rounds = scores(&ran);
    assert_eq!(rounds.iter().map(|round| round["fate"].clone()).collect::<Vec<_>>(), ["kept", "rejected", "kept"]);
    assert_eq!(["runs", "runs_of_best"].map(|runs| items(&rounds[2][runs]).len()), [8, 8]);
    assert!(items(&rounds[2]["runs_of_best"]).iter().all(|run| run.as_f64() >= Some(100.0)));
    assert_eq!((ran.code, rig.sh("ls")), (0, "README.md\nbench.sh\nruns\nsize\n".into()));
}

#[test]
fn a_timed_program_is_the_work_and_not_the_benchmark() {
    let rig = with_attempts("", &["echo true > work.sh"], []);
    rig.put("work.sh", "sleep 0.02");
    let ran = rig.run(&["--json", "/goal --timed --minimize 'sh work.sh' --rounds 1 it is faster"]);
    assert!(scores(&ran)[0]["score"].as_f64() >= Some(0.02) && !ran.out.contains("round 0's"), "{ran:?}");
}

#[test]
fn no_baseline_is_bad_usage_and_no_model_is_asked() {
    let rig = Rig::new();
    for (options, words) in [
        ("--minimize 'echo fine'", "no number"),
        ("--maximize 'echo 1; exit 3'", "exited 3"),
        ("--target 5", "--minimize"),
        ("--minimize 'echo 1' --target 2x", "no gain"),
    ] {
        let ran = rig.run(&[&format!("/goal {options} it is better")]);
        assert!(ran.code == 2 && ran.err.contains(words) && rig.worker().is_empty(), "{ran:?}");
    }
}

#[test]
fn a_limit_between_rounds_leaves_the_best_tree_and_spares_the_users_edit() {
    let mut rig = with_attempts("cat size", &["echo 80 > size"], []);
    rig.run(&[&format!("{GOAL} --target 10 --rounds 1 it is smaller")]);
    rig.put("README.md", "mine\n");
    let ran = rig.set("MAX_TURNS", "1").script([bash("echo 5 > size")], []).run(&["-c", "/goal resume"]);
    assert_eq!(["size", "README.md"].map(|name| rig.get(name).unwrap()), ["80\n", "mine\n"]);
    assert_has(&format!("{}{}", ran.err, ran.out), &["/rewind 3", "100 → 80"]);
}

#[test]
fn the_users_edits_outlast_the_switches_and_the_workers_edit_on_top() {
    let mut rig = with_attempts("echo x >> runs; echo $(($(cat size) + $(wc -l < runs) % 3))", &[], []);
    rig.run(&[&format!("{GOAL} --rounds 1 it is smaller")]);
    rig.sh("echo mine > NOTES; echo mine >> README.md");
    let ran = rig.script([bash("echo 150 > size; echo theirs >> README.md")], []).run(&["-c", "/goal resume"]);
    assert_has(&ran.err, &["worse than the best round", "measured again"]);
    assert_eq!(
        ["size", "NOTES", "README.md"].map(|name| rig.get(name).unwrap()),
        ["100\n", "mine\n", "scratch\nmine\n"]
    );
}

#[test]
fn work_in_hand_outlasts_a_kill_and_is_then_judged_as_the_workers() {
    let mut rig = with_attempts("cat size", &[], []);
    rig.endless([bash("echo 80 > size"), say("One."), bash("echo 95 > size"), say("Two.").stalled()], []);
    let child = rig.start(&[&format!("{GOAL} --rounds 1 it is smaller")]);
    until(|| "the second attempt".into(), || (rig.worker().len() == 4).then_some(()));
    signal(child.id(), "KILL");
    Rig::finish(child);
    assert_eq!(rig.script([], []).run(&["-c", "/goal resume"]).ending(), ("achieved", 0));
    assert_eq!(rig.get("size").unwrap(), "80\n");
}

#[test]
fn the_demo_keeps_two_rounds_and_takes_two_back() {
    let ran = Rig::new().run(&["demo", "metric", "--json"]);
    let fates: Vec<_> = scores(&ran).iter().map(|round| round["fate"].clone()).collect();
    assert_eq!((ran.code, json!(fates)), (0, json!(["kept", "kept", "rejected", "rejected", "kept"])));
}
