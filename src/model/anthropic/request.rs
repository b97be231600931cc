//! A conversation as a Messages request, with its cache breakpoints.

use std::ops::Not;

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use crate::model::{Block, Message, Request, Role, ToolSpec, ToolUse, Wire, catalog};

#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    max_tokens: u32,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [ToolSpec],
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    system: [Value; 1],
    messages: Vec<SentMessage<'a>>,
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    format: OutputFormat<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "json_schema")]
struct OutputFormat<'a> {
    schema: &'a RawValue,
}

#[derive(Serialize)]
struct SentMessage<'a> {
    role: Role,
    content: Vec<SentBlock<'a>>,
}

#[derive(Serialize)]
struct SentBlock<'a> {
    #[serde(flatten)]
    content: Content<'a>,
    #[serde(flatten)]
    replayed: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text {
        text: &'a str,
    },
    Image {
        source: ImageSource<'a>,
    },
    Thinking {
        thinking: &'a str,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: &'a str,
        #[serde(skip_serializing_if = "Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Verbatim(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct ImageSource<'a> {
    media_type: &'a str,
    data: &'a str,
}

impl<'a> Body<'a> {
    pub fn new(model: &'a str, request: &Request<'a>) -> Self {
        let mut system = json!({"type": "text", "text": request.system});
        let mut messages: Vec<_> = request.messages.iter().map(SentMessage::of).collect();
        // A request without tools is asked once, and writing it to the cache would only cost more.
        let is_agent = !request.tools.is_empty();
        if is_agent {
            let mark = json!({"type": "ephemeral"});
            system["cache_control"] = mark.clone();
            // A breakpoint looks back 20 blocks, so the previous request's is kept for a turn that adds more.
            let ends = messages.iter_mut().rev().step_by(2).take(2).filter(|message| message.role == Role::User);
            for last in ends.filter_map(|message| message.content.last_mut()) {
                last.cache_control = Some(mark.clone());
            }
        }
        let thinks = (is_agent || request.schema.is_some())
            && catalog::lookup(model).is_some_and(|entry| entry.adaptive_thinking);
        let thinking = thinks.then(|| json!({"type": "adaptive", "display": "summarized"}));
        Self {
            model,
            max_tokens: request.max_tokens,
            stream: true,
            thinking,
            tools: request.tools,
            output_config: request.schema.map(|schema| OutputConfig { format: OutputFormat { schema } }),
            system: [system],
            messages,
        }
    }
}

impl<'a> SentMessage<'a> {
    fn of(message: &'a Message) -> Self {
        Self { role: message.role, content: message.content.iter().filter_map(SentBlock::of).collect() }
    }
}

impl<'a> SentBlock<'a> {
    /// `None` for what a server of another format sent, and this one would refuse.
    fn of(block: &'a Block) -> Option<Self> {
        let (content, replay) = match block {
            Block::Text { text, replay } => (Content::Text { text }, Some(replay)),
            Block::Image { media_type, data } => (Content::Image { source: ImageSource { media_type, data } }, None),
            Block::Thinking { replay, .. } if replay.is_foreign_to(Wire::Messages) => return None,
            Block::Thinking { thinking, replay } => (Content::Thinking { thinking }, Some(replay)),
            Block::ToolUse(ToolUse { id, name, input, replay }) => (Content::ToolUse { id, name, input }, Some(replay)),
            Block::ToolResult { tool_use_id, content, is_error } => {
                (Content::ToolResult { tool_use_id, content, is_error: *is_error }, None)
            }
            Block::Unknown(replay) => (Content::Verbatim(replay.fields(Wire::Messages)?), None),
        };
        Some(Self { content, replayed: replay.and_then(|replay| replay.fields(Wire::Messages)), cache_control: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_formats_replay_data_goes_back() {
        let content = json!([
            {"type": "thinking", "thinking": "ours", "signature": "s"},
            {"type": "thinking", "thinking": "theirs", "chat_completions": {}},
            {"type": "redacted_thinking", "data": "x"},
            {"type": "tool_use", "id": "a", "name": "t", "input": {}, "chat_completions": {"google": 1}},
            {"type": "image", "media_type": "image/png", "data": "AAAA"},
        ]);
        let message: Message = serde_json::from_value(json!({"role": "assistant", "content": content})).unwrap();
        assert_eq!(json!(message)["content"], content);
        assert_eq!(
            json!(SentMessage::of(&message))["content"],
            json!([
                content[0],
                content[2],
                {"type": "tool_use", "id": "a", "name": "t", "input": {}},
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
            ])
        );
    }
}
