//! The scripts, played as OpenAI's Responses API with nothing stored, and what that would refuse.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Reply, items};

const FIELDS: [&str; 12] = [
    "model",
    "stream",
    "store",
    "instructions",
    "input",
    "tools",
    "include",
    "reasoning",
    "text",
    "max_output_tokens",
    "prompt_cache_key",
    "prompt_cache_options",
];

/// Each reply starts with reasoning. All its ids end in one number, which is how the server pairs them.
pub fn events(request: &Value, reply: &Reply) -> String {
    let number = items(&request["input"]).len();
    let reasoning = json!({"type": "reasoning", "id": format!("rs_{number}"), "summary": [], "encrypted_content": format!("sealed rs_{number}")});
    let item = |(index, block): (usize, &Value)| match block["text"].as_str() {
        Some(text) => json!({
            "type": "message", "id": format!("msg{index}_{number}"), "role": "assistant", "phase": "commentary",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }),
        // A free-form tool takes text.
        None if block["input"]["source"].is_string() => json!({
            "type": "custom_tool_call", "call_id": block["id"], "name": block["name"], "input": block["input"]["source"],
        }),
        None => json!({
            "type": "function_call", "id": format!("fc{index}_{number}"), "call_id": block["id"], "name": block["name"],
            "arguments": block["input"].to_string(),
        }),
    };
    let mut events = Vec::new();
    for (index, item) in [reasoning].into_iter().chain(reply.blocks.iter().enumerate().map(item)).enumerate() {
        events.extend(
            item["content"][0].get("text").map(|text| json!({"type": "response.output_text.delta", "delta": text})),
        );
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    let input = reply.input_tokens.unwrap_or(100);
    let usage = json!({"input_tokens": input, "output_tokens": 20, "total_tokens": input + 20});
    events.push(json!({"type": "response.completed", "response": {"id": format!("resp_{number}"), "usage": usage}}));
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

pub fn refusal(request: &Value) -> Option<&'static str> {
    let input = items(&request["input"]);
    let ids = |kind: &str| -> BTreeSet<_> {
        input.iter().filter(|item| item["type"] == kind).map(|item| item["call_id"].as_str()).collect()
    };
    let is_flat =
        |tool: &Value| tool["name"].is_string() && tool["parameters"]["type"] == "object" && tool["strict"] == false;
    if request.as_object()?.keys().any(|field| !FIELDS.contains(&field.as_str())) {
        Some("unknown parameter")
    } else if request["store"] != false || request["max_output_tokens"].as_u64().is_some_and(|most| most < 16) {
        Some("store must be false, and max_output_tokens 16 or more")
    } else if !items(&request["tools"]).iter().all(is_flat) {
        Some("a tool must be flat, and with optional arguments it can't be strict")
    } else if ids("function_call") != ids("function_call_output") {
        Some("each call needs its output, and each output its call")
    } else {
        (0..input.len()).find_map(|at| refuse_item(&input[..at], &input[at], input.get(at + 1)))
    }
}

fn refuse_item(before: &[Value], item: &Value, next: Option<&Value>) -> Option<&'static str> {
    let number = |item: &Value| Some(item["id"].as_str()?.rsplit('_').next()?.to_owned());
    let wanted: &[_] = if item["role"] == "assistant" { &["output_text"] } else { &["input_text", "input_image"] };
    if item["type"] == "reasoning" {
        let is_sealed = item["encrypted_content"] == format!("sealed {}", item["id"].as_str().unwrap_or_default());
        (!is_sealed || !item["summary"].is_array() || next.and_then(number) != number(item))
            .then_some("reasoning needs its encrypted content, its summary and the item that followed it")
    } else if number(item).is_some()
        && !before.iter().any(|earlier| earlier["type"] == "reasoning" && number(earlier) == number(item))
    {
        Some("an item was provided without its required reasoning item")
    } else if item["type"] == "function_call" && !item["arguments"].is_string() {
        Some("arguments must be a string")
    } else {
        items(&item["content"])
            .iter()
            .any(|part| wanted.iter().all(|kind| part["type"] != *kind))
            .then_some("a part doesn't suit its role")
    }
}
