//! Caching and compaction.

use crate::support::*;

const WINDOW: usize = 12_000;

/// Runs a goal of many noisy steps against a server with a small window, and returns how often it overflowed.
fn long_run(rig: &mut Rig, summary: Reply) -> usize {
    let steps = queue(
        (1..=90).map(|n| say(&"musing ".repeat(60)).and(bash(&format!("seq {n}000 {n}400"))).thinking()),
        say("done"),
    );
    rig.serve(computed(move |request| match request.to_string().len() / 4 {
        _ if request["model"] == "judge" => verdict(true, "yes"),
        tokens if tokens > WINDOW => failure(400, &format!("prompt is too long: {tokens} tokens > {WINDOW} maximum")),
        _ if request.get("tools").is_none() => summary.clone(),
        _ => steps.clone(),
    }));
    assert_eq!(rig.run(&["/goal the ranges are listed"]).ending(), ("achieved", 0));
    assert!(rig.worker().iter().all(|request| request.mentions("the ranges are listed")));
    rig.worker().iter().filter(|request| request.body.to_string().len() / 4 > WINDOW).count()
}

#[test]
fn a_known_window_is_never_overrun_and_the_cheapest_loss_comes_first() {
    let mut rig = Rig::new();
    assert_eq!(long_run(rig.set("GOALGATE_CONTEXT_WINDOW", &WINDOW.to_string()), say("my notes")), 0);
    let first = |text| rig.worker().iter().position(|request| request.mentions(text)).unwrap();
    assert!(first("The whole result is in") < first("my notes"));
    let before = rig.worker().pop().unwrap();
    rig.script([], []).run(&["-c", "next"]);
    let [before, after] =
        [&before, &rig.worker()[0]].map(|request| blocks(&request.body).map(unmarked).collect::<Vec<_>>());
    assert_eq!(after.get(..before.len()), Some(&before[..]));
}

#[test]
fn an_unknown_window_is_learnt_and_a_failed_summary_keeps_the_tail() {
    let mut rig = Rig::new();
    assert_eq!(long_run(&mut rig, failure(403, "no")), 1);
    assert!(rig.worker().last().unwrap().mentions("No summary could be made"));
}

#[test]
fn compaction_can_be_asked_for_and_keeps_the_users_words() {
    let mut rig = Rig::new();
    rig.script(
        [bash("echo old-$((6*7))"), say("one"), say("the notes"), call("compact", json!({})), say("newer notes")],
        [],
    )
    .run(&["use tabs"]);
    rig.run(&["-c", "/compact the parser"]);
    rig.run(&["-c", "go on"]);
    let requests = rig.worker();
    assert!(
        requests[1].mentions("cache_control") && requests[2].mentions("the parser") && requests[2].tools().is_empty()
    );
    assert!(requests[3].mentions("use tabs") && requests[3].mentions("the notes") && !requests[3].mentions("old-42"));
    assert!(requests[5].mentions("use tabs") && requests[5].mentions("newer notes"));
}

#[test]
fn a_server_that_counts_the_longest_reply_against_its_window_is_asked_for_less() {
    let mut rig = Rig::new();
    let steps = queue((1..=30).map(|n| bash(&format!("seq {n}000 {n}200"))), say("done"));
    rig.serve(computed(move |request| {
        let prompt = request.to_string().len() as u64 / 4;
        if prompt + request["max_tokens"].as_u64().unwrap() > 8192 {
            return failure(400, "This model's maximum context length is 8192 tokens.");
        }
        if request.get("tools").is_some() { steps.clone() } else { say("notes") }
    }));
    assert_eq!(rig.run(&["go"]).out, "done\n");
}
