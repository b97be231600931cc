//! A conversation as a chat-completions request.

use serde_json::{Value, json};

use crate::model::{
    Block, Message, Request, Role, ToolSpec, ToolUse, Wire, anthropic::cache_mark, client::Target, quirk::Quirk,
    text_of,
};

pub fn body(target: &Target<'_>, request: &Request<'_>) -> Value {
    let mut messages = vec![json!({"role": "system", "content": request.system})];
    for message in request.messages {
        match message.role {
            Role::User => add_user_message(&mut messages, message, target),
            Role::Assistant => messages.push(assistant_message(message, target)),
        }
    }
    // Claude caches only what is marked, behind a gateway too.
    if let Some(mark) = cache_mark(target, request).filter(|_| target.model.contains("claude")) {
        let last = messages.len() - 1;
        for at in [0, last] {
            add_cache_mark(&mut messages[at]["content"], &mark);
        }
    }
    let mut body = json!({"model": target.model, "stream": true});
    let limit = if target.has(Quirk::MaxCompletionTokens) { "max_completion_tokens" } else { "max_tokens" };
    body[limit] = request.max_tokens.into();
    if !target.has(Quirk::NoStreamOptions) {
        body["stream_options"] = json!({"include_usage": true});
    }
    if let Some(effort) = target.effort {
        body["reasoning_effort"] = json!(effort);
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(function).collect();
    }
    if let Some(schema) = request.schema {
        body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "reply", "strict": true, "schema": schema}});
    }
    body["messages"] = messages.into();
    body
}

fn add_cache_mark(content: &mut Value, mark: &Value) {
    if content.is_string() {
        *content = json!([{"type": "text", "text": content.take()}]);
    }
    if let Some(last) = content.as_array_mut().and_then(|parts| parts.last_mut()) {
        last["cache_control"] = mark.clone();
    }
}

fn function(tool: &ToolSpec) -> Value {
    let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.input_schema});
    json!({"type": "function", "function": function})
}

/// Tool results are messages of their own in this format.
fn add_user_message(messages: &mut Vec<Value>, message: &Message, target: &Target<'_>) {
    for block in &message.content {
        if let Block::ToolResult { tool_use_id, content, .. } = block {
            messages.push(json!({"role": "tool", "tool_call_id": tool_use_id, "content": content}));
        }
    }
    let texts: Vec<_> = message.content.iter().filter_map(Block::as_text).collect();
    let images: Vec<_> = message.content.iter().filter_map(image).collect();
    if texts.is_empty() && images.is_empty() {
        return;
    }
    let has_results = texts.len() + images.len() < message.content.len();
    if has_results && target.has(Quirk::ReplyAfterResults) {
        messages.push(assistant_message(&Message::assistant("I have the results."), target));
    }
    // Some servers take nothing but a string, so parts are sent only where they are needed.
    let content: Value = if images.is_empty() {
        texts.join("\n\n").into()
    } else {
        texts.iter().map(|text| json!({"type": "text", "text": text})).chain(images).collect()
    };
    messages.push(json!({"role": "user", "content": content}));
}

fn image(block: &Block) -> Option<Value> {
    Some(json!({"type": "image_url", "image_url": {"url": block.data_url()?}}))
}

fn assistant_message(message: &Message, target: &Target<'_>) -> Value {
    let mut sent = json!({"role": "assistant", "content": text_of(&message.content)});
    if target.has(Quirk::ReasoningInEveryReply) {
        sent["reasoning_content"] = " ".into();
    }
    for block in &message.content {
        let Block::Thinking { thinking, replay } = block else { continue };
        match replay.fields(Wire::ChatCompletions).and_then(Value::as_object) {
            Some(fields) if !fields.is_empty() => {
                for (name, value) in fields {
                    sent[name] = value.clone();
                }
            }
            _ if replay.is_foreign_to(Wire::ChatCompletions) => {}
            _ => sent["reasoning_content"] = thinking.as_str().into(),
        }
    }
    let calls: Vec<_> = message.content.iter().filter_map(Block::as_call).map(call).collect();
    if !calls.is_empty() {
        sent["tool_calls"] = calls.into();
    }
    sent
}

fn call(call: &ToolUse) -> Value {
    let (name, input) = call.as_written();
    let function = json!({"name": name, "arguments": input.to_string()});
    let mut sent = json!({"id": call.id, "type": "function", "function": function});
    if let Some(extra) = call.replay.fields(Wire::ChatCompletions) {
        sent["extra_content"] = extra.clone();
    }
    sent
}
