use serde_json::{Value, json};

use super::*;
use crate::model::{
    Message, ModelError, Reply, Request, Role, StopReason, ToolSpec, Usage,
    client::Target,
    tests::{block_on, chunked},
};

fn delta(delta: Value) -> Value {
    json!({"choices": [{"delta": delta, "finish_reason": null}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

fn read(chunks: &[Value]) -> Result<Reply, ModelError> {
    let stream: String = chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect();
    block_on(reply::read(chunked(&stream, 7), "m", &()))
}

fn cut_after_it_began() -> ModelError {
    ModelError { usage: Some(Usage::default()), ..ModelError::cut_short() }
}

/// The reply as the next request carries it.
fn replayed(reply: Reply) -> Value {
    let messages = [Message { role: Role::Assistant, content: reply.content }];
    body(&Target::new("m", None, Vec::new()), &Request::new("", &messages, 1))["messages"][1].take()
}

#[test]
fn calls_are_merged_by_index_and_cached_tokens_split_off() {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 6}});
    let chunks = [
        delta(json!({"content": null, "reasoning_content": "hm"})),
        delta(json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "glob", "arguments": "{\"p\""}}]})),
        delta(json!({"tool_calls": [{"index": 0, "function": {"arguments": ":1}"}}]})),
        finish("tool_calls"),
        json!({"choices": [], "usage": usage}),
    ];
    let reply = read(&chunks).unwrap();
    assert_eq!(reply.usage, Usage { input: 4, cache_read: 6, output: 2, ..Usage::default() });
    let call = json!({"id": "a", "type": "function", "function": {"name": "glob", "arguments": "{\"p\":1}"}});
    assert_eq!(
        replayed(reply),
        json!({"role": "assistant", "content": "", "reasoning_content": "hm", "tool_calls": [call]})
    );
    assert_eq!(read(&chunks[..3]), Err(cut_after_it_began()));
}

#[test]
fn calls_that_share_an_index_or_have_none_stay_apart_and_keep_their_signatures() {
    let call = |id: &str| {
        let function = json!({"name": "glob", "arguments": "{}"});
        json!({"id": id, "type": "function", "function": function,
            "extra_content": {"google": {"thought_signature": id}}})
    };
    for index in [json!(0), Value::Null] {
        let [first, second] = ["a", "b"].map(|id| {
            let mut part = call(id);
            part["index"] = index.clone();
            delta(json!({"tool_calls": [part]}))
        });
        let reply = read(&[first, second, finish("stop")]).unwrap();
        assert_eq!(replayed(reply)["tool_calls"], json!([call("a"), call("b")]));
    }
}

#[test]
fn reasoning_goes_back_under_the_name_that_it_came_by() {
    let plain = [
        delta(json!({"reasoning": "hm"})),
        delta(json!({"content": [{"type": "text", "text": "ok"}]})),
        finish("stop"),
    ];
    assert_eq!(replayed(read(&plain).unwrap()), json!({"role": "assistant", "content": "ok", "reasoning": "hm"}));

    let detail = |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "x"});
    let parts = [detail("h", ""), detail("m", ""), detail("", "signed"), sealed.clone()];
    let mut chunks = parts.map(|part| delta(json!({"reasoning_details": [part]}))).to_vec();
    chunks.push(finish("stop"));
    assert_eq!(replayed(read(&chunks).unwrap())["reasoning_details"], json!([detail("hm", "signed"), sealed]));
}

#[test]
fn a_failed_generation_is_not_a_finished_one() {
    assert_eq!(read(&[finish("insufficient_system_resource")]), Err(cut_after_it_began()));
    let malformed = read(&[finish("function_call_filter: MALFORMED_FUNCTION_CALL")]);
    assert_eq!(malformed.unwrap().stop, StopReason::Invalid);
}

#[test]
fn arguments_may_come_as_an_object_and_every_kind_of_token_counts() {
    let call = json!({"index": 0, "id": "a", "function": {"name": "t", "arguments": {"z": 1, "a": 2}}});
    let details = json!({"cached_tokens": 5, "cache_write_tokens": 3});
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 40, "prompt_tokens_details": details, "cost": 0.5});
    let reply = read(&[delta(json!({"tool_calls": [call]})), finish("stop"), json!({"usage": usage})]).unwrap();
    let counted = Usage {
        input: 2,
        cache_read: 5,
        cache_write: 3,
        output: 30,
        billed_microdollars: Some(500_000),
        ..Usage::default()
    };
    assert_eq!(reply.usage, counted);
    assert_eq!(replayed(reply)["tool_calls"][0]["function"]["arguments"], r#"{"z":1,"a":2}"#);
}

#[test]
fn only_claude_gets_cache_marks() {
    let (tools, messages) = ([ToolSpec::new("t", "", json!({}))], [Message::user("hi")]);
    let request = Request { tools: &tools, ..Request::new("be good", &messages, 1) };
    let marks =
        |model| body(&Target::new(model, None, Vec::new()), &request).to_string().matches("cache_control").count();
    assert_eq!((marks("anthropic/claude-sonnet-5.6"), marks("qwen3")), (2, 0));
}

#[test]
fn a_picture_is_a_part_beside_the_text() {
    let image = crate::model::Block::Image { media_type: "image/png".into(), data: "AAAA".into() };
    let mut message = Message::user("look");
    message.content.push(image);
    let body = body(&Target::new("m", None, Vec::new()), &Request::new("", &[message], 1));
    let url = json!({"url": "data:image/png;base64,AAAA"});
    assert_eq!(
        body["messages"][1]["content"],
        json!([{"type": "text", "text": "look"}, {"type": "image_url", "image_url": url}])
    );
}
