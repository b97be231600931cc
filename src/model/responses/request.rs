//! A conversation as a Responses request.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    config::Effort,
    model::{Block, Message, Replay, Request, Role, ToolSpec, Wire, catalog::Thinking, client::Target, quirk::Quirk},
    text,
};

/// The usual cache lasts half an hour. One that lasts twelve costs more to write.
const SHORT_CACHE: Duration = Duration::from_secs(25 * 60);

pub fn body(target: &Target<'_>, request: &Request<'_>) -> Value {
    let mut body = json!({
        "model": target.model,
        "stream": true,
        "store": false,
        "max_output_tokens": request.max_tokens,
        "prompt_cache_key": text::digest(request.system)[..16],
        "instructions": request.system,
    });
    if !target.has(Quirk::NoEncryptedReasoning) {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    // Some models don't think at all unless they are given an effort.
    let reasons =
        target.known.is_some_and(|known| known.thinking == Thinking::Reasoning) && !target.has(Quirk::NoEffort);
    if let Some(effort) = target.effort.or(reasons.then_some(Effort::Medium)) {
        body["reasoning"] = json!({"effort": effort});
        if !target.has(Quirk::NoSummary) {
            body["reasoning"]["summary"] = "auto".into();
        }
    }
    if request.expected_wait > SHORT_CACHE && target.has_long_cache() {
        body["prompt_cache_options"] = json!({"ttl": "12h"});
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(function).collect();
    }
    if let Some(schema) = request.schema {
        body["text"] = json!({"format": {"type": "json_schema", "name": "reply", "strict": true, "schema": schema}});
    }
    let items = request.messages.iter().flat_map(|message| match message.role {
        Role::User => user_items(message),
        Role::Assistant => assistant_items(message),
    });
    body["input"] = items.collect();
    body
}

/// Unless it is told otherwise, the server tries strict mode, which makes every argument required.
fn function(tool: &ToolSpec) -> Value {
    json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.input_schema, "strict": false})
}

fn user_items(message: &Message) -> Vec<Value> {
    let (mut items, mut parts) = (Vec::new(), Vec::new());
    for block in &message.content {
        match block {
            Block::ToolResult { tool_use_id, content, .. } => {
                items.push(json!({"type": "function_call_output", "call_id": tool_use_id, "output": content}));
            }
            Block::Text { text, .. } => parts.push(json!({"type": "input_text", "text": text})),
            other => parts
                .extend(other.data_url().map(|url| json!({"type": "input_image", "image_url": url, "detail": "auto"}))),
        }
    }
    if !parts.is_empty() {
        items.push(json!({"role": "user", "content": parts}));
    }
    items
}

/// The server looks up an id that comes without its reasoning, and fails, since it has stored nothing.
fn assistant_items(message: &Message) -> Vec<Value> {
    let mut items: Vec<Value> = Vec::new();
    for block in &message.content {
        let has_reasoning = items.iter().any(is_reasoning);
        let with_own_fields = |mut item: Value, replay: &Replay| {
            for (name, value) in replay.fields(Wire::Responses).and_then(Value::as_object).into_iter().flatten() {
                if has_reasoning || name != "id" {
                    item[name] = value.clone();
                }
            }
            item
        };
        items.extend(match block {
            Block::Text { text, replay } => {
                let content = [json!({"type": "output_text", "text": text, "annotations": []})];
                Some(with_own_fields(json!({"type": "message", "role": "assistant", "content": content}), replay))
            }
            Block::ToolUse(call) => {
                let (name, input) = call.as_written();
                let item =
                    json!({"type": "function_call", "call_id": call.id, "name": name, "arguments": input.to_string()});
                Some(with_own_fields(item, &call.replay))
            }
            Block::Thinking { replay, .. } => {
                let is_sealed =
                    |item: &&Value| item["encrypted_content"].as_str().is_some_and(|sealed| !sealed.is_empty());
                replay.fields(Wire::Responses).filter(is_sealed).cloned()
            }
            Block::Unknown(replay) => replay.fields(Wire::Responses).cloned(),
            Block::Image { .. } | Block::ToolResult { .. } => None,
        });
    }
    // Reasoning is refused without the item that followed it.
    while items.pop_if(|item| is_reasoning(item)).is_some() {}
    items
}

fn is_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
}
