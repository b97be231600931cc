//! A model service that fails, and replies that fall short.

use crate::support::*;

#[test]
fn a_lasting_failure_names_its_cause_and_keeps_the_goal() {
    let stream = |body| raw(200, "content-type: text/event-stream\r\n", body);
    for (reply, tries, message) in [
        (
            failure(401, "invalid key"),
            1,
            "worker (worker): HTTP 401: invalid key (check ANTHROPIC_API_KEY in the environment)",
        ),
        (failure(500, "oops"), 3, "HTTP 500: oops"),
        (stream("data: {broken\n\n"), 3, "malformed reply"),
        (raw(200, "content-type: text/html\r\n", "<html>"), 1, "not an event stream"),
        (say("no").stopping("refusal"), 1, "declined"),
    ] {
        let mut rig = Rig::new();
        let ran = rig.serve(reply).run(&["/goal x"]);
        assert_eq!((ran.ending(), rig.worker().len(), rig.run(&["-c", "/goal"]).code), (("error", 1), tries, 4));
        assert_has(&ran.out, &[message]);
    }
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    assert_has(
        &Rig::new().set("ANTHROPIC_BASE_URL", &format!("http://{closed}")).run(&["hi"]).err,
        &["can't reach", "check ANTHROPIC_BASE_URL"],
    );
}

#[test]
fn an_outage_is_ridden_out_and_a_partial_reply_never_runs() {
    let mut rig = Rig::new();
    let step = || bash("echo once >> count");
    let outage =
        [Reply { cut_after: Some(4), ..step() }, failure(429, "slow")].into_iter().chain(vec![failure(503, "down"); 5]);
    assert_eq!(
        (rig.script(outage.chain([step()]), []).run(&["hi"]).code, rig.get("count")),
        (0, Some("once\n".into()))
    );
}

#[test]
fn a_retry_is_shown_only_while_it_waits() {
    let out = Rig::new().script([failure(529, "busy"), bash("true")], []).run(&["--json", "hi"]).out;
    let mut before_the_reply =
        out.lines().take_while(|line| !line.contains("assistant")).filter(|line| line.contains("activity"));
    assert!(
        before_the_reply.any(|line| line.contains("retrying")) && before_the_reply.next().unwrap().contains("working")
    );
}

#[test]
fn two_overloads_move_to_the_fallback() {
    let mut rig = Rig::new();
    rig.script([failure(529, "busy"), failure(529, "busy"), bash("true")], [])
        .set("FALLBACK_MODEL_ID", "spare")
        .run(&["hi"]);
    assert_eq!((rig.worker().len(), rig.server.requests_to("spare").len()), (2, 2));
}

#[test]
fn a_cut_reply_gets_more_room_and_is_then_continued() {
    let mut rig = Rig::new();
    let cut = |text| say(text).and(write("half", "x")).stopping("max_tokens");
    assert_eq!(
        rig.script([cut("lost "), cut("one "), cut("two "), say("three")], []).run(&["hi"]).out,
        "one two three\n"
    );
    assert_eq!((rig.worker()[1].body["max_tokens"].as_u64(), rig.get("half")), (Some(32_000), None));
    assert_eq!(rig.serve(cut("more")).run(&["hi"]).ending(), ("error", 1));
}
