use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::{
    ErrorKind, Message, ModelError, Reply, Request, Role, StopReason, Usage,
    client::Target,
    tests::{block_on, chunked},
};

fn output() -> Vec<Value> {
    let content = [json!({"type": "output_text", "text": "好", "annotations": []})];
    vec![
        json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "hm"}], "encrypted_content": "x"}),
        json!({"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": content}),
        json!({"type": "novel", "payload": [1]}),
        json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "t", "arguments": r#"{"z":1,"a":2}"#}),
    ]
}

fn events() -> Vec<Value> {
    let done = |(index, item)| json!({"type": "response.output_item.done", "output_index": index, "item": item});
    let details = json!({"cached_tokens": 6, "cache_write_tokens": 1});
    let usage = json!({"input_tokens": 10, "input_tokens_details": details, "output_tokens": 3});
    let mut events: Vec<_> = output().into_iter().enumerate().rev().map(done).collect();
    events.push(json!({"type": "response.completed", "response": {"usage": usage}}));
    events
}

fn read_split(events: &[Value], chunk: usize) -> Result<Reply, ModelError> {
    let stream: String = events.iter().map(|event| format!("event: x\ndata: {event}\n\n")).collect();
    block_on(read(chunked(&stream, chunk), "m", &()))
}

/// As the next request carries it, after a trip through the log.
fn replayed(message: &Message) -> Value {
    let messages = [serde_json::from_value(json!(message)).unwrap()];
    body(&Target::new("m", None, Vec::new()), &Request::new("", &messages, 1))["input"].take()
}

proptest! {
    #![proptest_config(crate::testing::seeded(32))]

    #[test]
    fn every_item_goes_back_as_it_came(chunk in 1usize..200) {
        let reply = read_split(&events(), chunk).unwrap();
        prop_assert_eq!(reply.usage, Usage { input: 3, cache_read: 6, cache_write: 1, output: 3, ..Usage::default() });
        prop_assert_eq!(replayed(&Message { role: Role::Assistant, content: reply.content }), json!(output()));
    }

    #[test]
    fn a_stream_cut_anywhere_is_a_failure(kept in 0usize..5) {
        prop_assert_eq!(read_split(&events()[..kept], 64).unwrap_err().kind, ErrorKind::Transient);
    }
}

#[test]
fn without_its_reasoning_an_item_loses_its_id_and_keeps_its_phase() {
    let mut content = read_split(&events(), 64).unwrap().content;
    content.retain(|block| !block.is_thinking());
    let sent = replayed(&Message { role: Role::Assistant, content }).to_string();
    assert!(sent.contains("commentary") && !sent.contains(r#""id""#), "{sent}");
}

#[test]
fn each_ending_is_told_apart() {
    let incomplete =
        json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": "max_output_tokens"}}});
    assert_eq!(read_split(&[incomplete], 64).unwrap().stop, StopReason::MaxTokens);
    for (code, kind) in [
        ("server_error", ErrorKind::Transient),
        ("rate_limit_exceeded", ErrorKind::RateLimited),
        ("invalid_prompt", ErrorKind::Fatal),
        ("invalid_encrypted_content", ErrorKind::StaleThinking),
        ("context_length_exceeded", ErrorKind::Overflow { window: None }),
    ] {
        let failed = json!({"type": "response.failed", "response": {"error": {"code": code, "message": "no"}}});
        for event in [failed, json!({"type": "error", "code": code, "message": "no"})] {
            assert_eq!(read_split(&[event], 64).unwrap_err(), ModelError::new(kind, "no"));
        }
    }
}
