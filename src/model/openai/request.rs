//! A conversation as a chat-completions request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::Quirk;
use crate::{
    model::{Block, Message, Request, Role, ToolSpec, ToolUse, Wire, text_of},
    text,
};

const LONGEST_NAME: usize = 64;

#[derive(Serialize)]
pub struct Body<'a> {
    #[serde(flatten)]
    pub fields: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    response_format: Option<ResponseFormat<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct ResponseFormat<'a> {
    json_schema: NamedSchema<'a>,
}

#[derive(Serialize)]
struct NamedSchema<'a> {
    name: &'static str,
    strict: bool,
    schema: &'a RawValue,
}

pub fn body<'a>(model: &str, request: &Request<'a>, quirks: &[Quirk]) -> Body<'a> {
    let mut messages = vec![json!({"role": "system", "content": request.system})];
    for message in request.messages {
        match message.role {
            Role::User => add_user_message(&mut messages, message, quirks),
            Role::Assistant => messages.push(assistant_message(message, quirks)),
        }
    }
    let mut body = json!({"model": model, "stream": true});
    body["messages"] = messages.into();
    let limit = if quirks.contains(&Quirk::MaxCompletionTokens) { "max_completion_tokens" } else { "max_tokens" };
    body[limit] = request.max_tokens.into();
    if !quirks.contains(&Quirk::NoStreamOptions) {
        body["stream_options"] = json!({"include_usage": true});
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(function).collect();
        if quirks.contains(&Quirk::NoReasoningWithTools) {
            body["reasoning_effort"] = "none".into();
        }
    }
    let format = |schema| ResponseFormat { json_schema: NamedSchema { name: "reply", strict: true, schema } };
    Body { fields: body, response_format: request.schema.map(format) }
}

/// An MCP tool's name may be longer than this format allows.
pub fn short_name(name: &str) -> Cow<'_, str> {
    if name.len() <= LONGEST_NAME {
        return name.into();
    }
    format!("{}_{}", text::head(name, LONGEST_NAME - 9), &text::digest(name)[..8]).into()
}

fn function(tool: &ToolSpec) -> Value {
    let function =
        json!({"name": short_name(&tool.name), "description": tool.description, "parameters": tool.input_schema});
    json!({"type": "function", "function": function})
}

/// Tool results are messages of their own in this format.
fn add_user_message(messages: &mut Vec<Value>, message: &Message, quirks: &[Quirk]) {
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
    if has_results && quirks.contains(&Quirk::ReplyAfterResults) {
        messages.push(assistant_message(&Message::assistant("I have the results."), quirks));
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
    let Block::Image { media_type, data } = block else { return None };
    Some(json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{data}")}}))
}

fn assistant_message(message: &Message, quirks: &[Quirk]) -> Value {
    let mut sent = json!({"role": "assistant", "content": text_of(&message.content)});
    if quirks.contains(&Quirk::ReasoningInEveryReply) {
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
    let function = json!({"name": short_name(&call.name), "arguments": call.input.to_string()});
    let mut sent = json!({"id": call.id, "type": "function", "function": function});
    if let Some(extra) = call.replay.fields(Wire::ChatCompletions) {
        sent["extra_content"] = extra.clone();
    }
    sent
}
