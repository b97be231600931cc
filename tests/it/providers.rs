//! What each provider is sent, and how its limits are met.

use crate::support::*;

fn limited(seconds: u32) -> Reply {
    raw(429, &format!("retry-after: {seconds}\r\n"), r#"{"error": {"message": "usage limit"}}"#)
}

#[test]
fn a_goal_over_responses_replays_its_reasoning_until_a_compaction_drops_it() {
    let mut rig = Rig::new();
    let through = call("more_tools", json!({"name": "compact", "input": {}}));
    rig.script([say("looking").and(bash("echo r-$((6*7))")), through, say("notes"), bash("true")], []);
    assert_eq!(rig.speak("openai-responses").run(&["/goal anything"]).ending(), ("achieved", 0));
    let worker = rig.worker();
    assert!(["sealed rs_1", "commentary", "r-42"].iter().all(|part| worker[1].mentions(part)));
    assert!(!worker[3].mentions("sealed") && worker[4].mentions("sealed"));
    assert_eq!((&*worker[0].path, &rig.judge()[0].body["text"]["format"]["strict"]), ("/v1/responses", &json!(true)));
    // The same session goes on in another format.
    assert_eq!(rig.script([], []).set("GOALGATE_PROVIDER", "").run(&["-c", "and now"]).code, 0);
}

#[test]
fn a_known_model_gets_room_effort_and_headers_and_its_evaluator_thinks_hard() {
    let mut rig = Rig::new();
    let (worker, judge) = ("us.anthropic.claude-opus-4-8", "claude-sonnet-5-6");
    let url = format!("{}/v1/", rig.serve(verdict(true, "yes")).server.url);
    rig.set("MODEL_ID", worker).set("GOAL_EVALUATOR_MODEL_ID", judge).set("ANTHROPIC_BASE_URL", &url);
    rig.set("ANTHROPIC_WORKSPACE_ID", "wrkspc_1").set("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a\r\nX-Pass: b: c");
    assert_eq!(rig.run(&["--effort", "low", "/goal anything"]).code, 0);
    let Request { path, body, headers, .. } = &rig.server.requests_to(worker)[0];
    assert_eq!(
        (&**path, &*headers["anthropic-workspace-id"], &*headers["x-pass"]),
        ("/v1/messages", "wrkspc_1", "b: c")
    );
    assert_eq!(
        json!([body["max_tokens"], body["output_config"]["effort"], body["thinking"]["type"]]),
        json!([64_000, "low", "adaptive"])
    );
    let eager = items(&body["tools"]).iter().filter(|tool| tool["eager_input_streaming"] == true);
    assert_eq!(eager.map(|tool| &tool["name"]).collect::<Vec<_>>(), ["write_file", "edit_file"]);
    assert_eq!(rig.server.requests_to(judge)[0].body["output_config"]["effort"], "high");
    assert_has(&rig.run(&["--effort", "lots", "hi"]).err, &["low, medium, high"]);
}

#[test]
fn a_wait_for_a_job_is_cached_for_longer() {
    let mut rig = Rig::new();
    let job = call("bash", json!({"command": "sleep 1", "run_in_background": true}));
    rig.script([job], []).set("MODEL_ID", "claude-sonnet-5-6").run(&["go"]);
    let lasts_long: Vec<_> =
        rig.server.requests_to("claude-sonnet-5-6").iter().map(|request| request.mentions("1h")).collect();
    assert_eq!(lasts_long[..2], [false, true]);
}

#[test]
fn a_small_output_cap_is_learnt_from_one_refusal() {
    let mut rig = Rig::new();
    let steps = queue([bash("true")], say("done"));
    rig.serve(computed(move |request| match request["max_tokens"].as_u64().unwrap() {
        asked @ 2049.. => failure(400, &format!("max_tokens: {asked} > 2048, which is the maximum")),
        _ => steps.clone(),
    }));
    assert_eq!((rig.run(&["go"]).code, rig.worker().len()), (0, 3));
}

#[test]
fn a_usage_limit_is_waited_out_under_a_goal_unless_its_time_would_run_out() {
    let mut rig = Rig::new();
    for (worker, judge) in [(vec![limited(10_800)], vec![]), (vec![], vec![limited(10_800)])] {
        let ran = rig.script(worker, judge).run(&["/goal --time 1h anything"]);
        assert_eq!(ran.ending(), ("limit", 4));
        assert_has(&ran.out, &["usage limit resets at ", "in 3h 00m", "/goal resume --time 4h"]);
    }
    assert_has(&rig.script([limited(10_800)], []).run(&["hi"]).out, &["error", "it resets at "]);
    rig.script([limited(10_800)], []);
    Screen::dashboard(&rig).enter("/goal anything").see("Retrying in 2h 59m");
}

#[test]
fn a_refusal_moves_to_the_fallback() {
    let mut rig = Rig::new();
    let ran = rig.script([say("no").stopping("refusal")], []).set("FALLBACK_MODEL_ID", "spare").run(&["hi"]);
    assert_eq!((ran.code, rig.server.requests_to("spare").len()), (0, 1));
    assert_has(&ran.err, &["declined to answer; spare takes over"]);
}

/// A server that reads at most `window` tokens of each prompt. Returns how many prompts it cut, and the ending.
fn against_a_window(window: u64, is_listed: bool) -> (usize, Ran) {
    let mut rig = Rig::new();
    let steps = parking_lot::Mutex::new((1..=12).map(|n| bash(&format!("seq {n}00000 {n}00600"))));
    rig.serve(computed(move |request| {
        let reply = request.get("tools").and_then(|_| steps.lock().next()).unwrap_or(say("done"));
        Reply { input_tokens: Some(window.min(request.to_string().len() as u64 / 4)), ..reply }
    }));
    if is_listed {
        rig.server.page(
            "/v1/models",
            raw(200, "", &json!({"data": [{"id": "worker", "max_model_len": window}]}).to_string()),
        );
    } else if window < 4000 {
        rig.put("AGENTS.md", "Keep to the house style. ".repeat(200));
    }
    let ran = rig.run(&["go"]);
    (rig.worker().iter().filter(|request| request.bytes as u64 / 4 > window).count(), ran)
}

#[test]
fn a_window_is_asked_for_and_a_silent_cut_is_noticed() {
    let (cut, ran) = against_a_window(4096, true);
    assert_eq!((cut, ran.code), (0, 0));
    let (cut, ran) = against_a_window(4096, false);
    assert!(cut <= 3 && ran.code == 0 && ran.err.contains("OLLAMA_CONTEXT_LENGTH"), "{cut} {ran:?}");
    let (_, ran) = against_a_window(2048, false);
    assert!(ran.code == 1 && ran.out.contains("OLLAMA_CONTEXT_LENGTH"), "{ran:?}");
}

#[test]
fn a_verdict_on_a_cut_prompt_doesnt_count() {
    let mut rig = Rig::new();
    let cut = Reply { input_tokens: Some(4096), ..verdict(true, "I saw a part") };
    let ran = rig
        .script([bash("seq 100000 109000 > numbers")], [cut, verdict(true, "I saw it all")])
        .run(&["/goal anything"]);
    assert_has(&ran.out, &["I saw it all"]);
    assert!(rig.judge()[1].bytes < rig.judge()[0].bytes);
}

#[test]
fn doctor_tries_a_tool_call() {
    let mut rig = Rig::new();
    assert_has(&rig.script([call("ready", json!({}))], []).run(&["doctor"]).out, &["and calls a tool"]);
    assert_has(&rig.script([], []).run(&["doctor"]).out, &["didn't call the tool"]);
    assert_eq!(rig.script([failure(400, "worker does not support tools")], []).run(&["doctor"]).code, 1);
}
