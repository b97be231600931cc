//! A conversation as a Messages request, with its cache breakpoints.

use std::{ops::Not, time::Duration};

use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use crate::{
    config::Effort,
    model::{Block, Message, Request, Role, ToolSpec, Wire, catalog::Thinking, client::Target, quirk::Quirk},
};

/// The usual cache lasts five minutes. One that lasts an hour costs more to write.
const SHORT_CACHE: Duration = Duration::from_secs(4 * 60);
const LEAST_THINKING: u32 = 1024;

#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    max_tokens: u32,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<SentTool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig<'a>>,
    system: [Value; 1],
    messages: Vec<SentMessage<'a>>,
}

#[derive(Serialize)]
struct SentTool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    /// Without this a long call is held back until it is whole, and the silence looks like a broken stream.
    #[serde(skip_serializing_if = "Not::not")]
    eager_input_streaming: bool,
}

#[derive(Serialize)]
struct OutputConfig<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<OutputFormat<'a>>,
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
    pub fn new(target: &Target<'a>, request: &Request<'a>) -> Self {
        let mut system = json!({"type": "text", "text": request.system});
        let mut messages: Vec<_> = request.messages.iter().map(SentMessage::of).collect();
        if let Some(mark) = cache_mark(target, request) {
            system["cache_control"] = mark.clone();
            // A breakpoint looks back 20 blocks, so the previous request's is kept for a turn that adds more.
            let ends = messages.iter_mut().rev().step_by(2).take(2).filter(|message| message.role == Role::User);
            for last in ends.filter_map(|message| message.content.last_mut()) {
                last.cache_control = Some(mark.clone());
            }
        }
        let streams_input = target.known.is_some() && !target.has(Quirk::NoEagerInput);
        let tool = |spec: &'a ToolSpec| SentTool { spec, eager_input_streaming: spec.has_long_input && streams_input };
        let effort = target.effort.filter(|_| target.known.is_none_or(|known| known.thinking == Thinking::Adaptive));
        let format = request.schema.map(|schema| OutputFormat { schema });
        Self {
            model: target.model,
            max_tokens: request.max_tokens,
            stream: true,
            thinking: thinking(target, request),
            tools: request.tools.iter().map(tool).collect(),
            output_config: (effort.is_some() || format.is_some()).then_some(OutputConfig { effort, format }),
            system: [system],
            messages,
        }
    }
}

/// Claude's mark for a cache breakpoint. A request without tools is asked once, and caching it would only cost more.
pub fn cache_mark(target: &Target<'_>, request: &Request<'_>) -> Option<Value> {
    if request.tools.is_empty() || target.has(Quirk::NoCacheMarks) {
        None
    } else if request.expected_wait > SHORT_CACHE && target.has_long_cache() {
        Some(json!({"type": "ephemeral", "ttl": "1h"}))
    } else {
        Some(json!({"type": "ephemeral"}))
    }
}

/// The worker and the evaluator think. A summary needn't.
fn thinking(target: &Target<'_>, request: &Request<'_>) -> Option<Value> {
    let known = target.known.filter(|_| !request.tools.is_empty() || request.schema.is_some())?;
    let budget = match (known.thinking, target.effort) {
        (Thinking::Adaptive, _) => return Some(json!({"type": "adaptive", "display": "summarized"})),
        (Thinking::Budgeted, Some(Effort::Medium)) => 4000,
        (Thinking::Budgeted, Some(Effort::High)) => 16_000,
        (Thinking::Budgeted, Some(Effort::XHigh | Effort::Max)) => 32_000,
        _ => return None,
    };
    let budget = budget.min(request.max_tokens / 2);
    (budget >= LEAST_THINKING).then(|| json!({"type": "enabled", "budget_tokens": budget}))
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
            Block::ToolUse(call) => {
                let (name, input) = call.as_written();
                (Content::ToolUse { id: &call.id, name, input }, Some(&call.replay))
            }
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
