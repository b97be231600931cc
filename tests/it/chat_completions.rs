//! OpenAI-compatible servers, each with demands of its own.

use crate::support::*;

fn streamed(delta: Value) -> Reply {
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": "stop"}]});
    raw(200, "content-type: text/event-stream\r\n", &format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}

/// What some server would refuse in this request, in that server's words.
fn complaint(request: &Value) -> Option<&'static str> {
    let messages = items(&request["messages"]);
    let lacks_reasoning = |message: &Value| message["role"] == "assistant" && message["reasoning_content"].is_null();
    if request.get("max_tokens").is_some() {
        Some("Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'.")
    } else if request.get("reasoning_effort").is_some() {
        Some("Unrecognized request argument supplied: reasoning_effort")
    } else if request.get("stream_options").is_some() {
        Some("Extra inputs are not permitted: stream_options")
    } else if messages.windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user") {
        Some("Unexpected role 'user' after role 'tool'")
    } else if messages.iter().any(lacks_reasoning) {
        Some("The `reasoning_content` in the thinking mode must be passed back to the API.")
    } else {
        None
    }
}

fn use_chat_completions(rig: &mut Rig, script: Reply) {
    rig.serve(script).speak("openai");
}

/// Five alike earn a warning, which is a user message straight after a result.
fn repeated_calls() -> Reply {
    let call = |n| {
        let function = json!({"name": "bash", "arguments": r#"{"command": "true"}"#});
        let call = json!({"index": 0, "id": format!("call_{n}"), "function": function, "extra_content": {"signed": n}});
        streamed(json!({"tool_calls": [call]}))
    };
    queue((0..6).map(call), streamed(json!({"content": "done", "reasoning": "all over"})))
}

#[test]
fn each_demand_costs_one_refused_request() {
    let mut rig = Rig::new();
    let replies = repeated_calls();
    use_chat_completions(
        &mut rig,
        computed(move |request| complaint(request).map_or(replies.clone(), |why| failure(400, why))),
    );
    let ran = rig.run(&["--effort", "low", "go"]);
    assert_eq!((ran.code, ran.out.as_str()), (0, "done\n"));
    assert_has(&ran.err, &["refuses that effort"]);
    assert_eq!(rig.worker().iter().filter(|request| complaint(&request.body).is_some()).count(), 5);
}

#[test]
fn a_demand_that_cant_be_met_is_an_error_in_the_servers_words() {
    let mut rig = Rig::new();
    use_chat_completions(&mut rig, failure(400, "Function tools with reasoning_effort are not supported"));
    let ran = rig.run(&["go"]);
    assert_eq!((ran.ending(), rig.worker().len()), (("error", 1), 1));
    assert_has(&ran.out, &["Function tools with reasoning_effort", "GOALGATE_PROVIDER=openai-responses"]);
}

#[test]
fn a_session_can_move_to_a_messages_server() {
    let mut rig = Rig::new();
    use_chat_completions(&mut rig, repeated_calls());
    rig.run(&["go"]);
    assert!(rig.worker()[1].mentions("signed"));
    assert_eq!(rig.script([], []).set("GOALGATE_PROVIDER", "").run(&["-c", "and now"]).code, 0);
    assert!(rig.worker()[0].mentions("call_5") && !rig.worker()[0].mentions("signed"));
}
