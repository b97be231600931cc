//! A conversation, in no wire format's terms. Its JSON is what the session log and `--json` hold.

use std::{ops::Not, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Replay, Request, Wire};
use crate::text;

/// What English and code come to.
pub(crate) const BYTES_PER_TOKEN: usize = 4;
/// About what a screenshot costs.
const IMAGE_TOKENS: usize = 3000;

/// A count below this is no window that a prompt was cut to, but a server that doesn't count.
const SMALLEST_REAL_WINDOW: u64 = 2048;

/// Who sent a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The user, or the harness on their behalf.
    User,
    /// The model.
    Assistant,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Who sent it.
    pub role: Role,
    /// Its parts, in order.
    pub content: Vec<Block>,
}

impl Message {
    /// What a message weighs before it has any content.
    pub(crate) const FRAME_BYTES: usize = 32;

    /// A user message of one text.
    pub fn user(text: impl Into<String>) -> Self {
        Self { role: Role::User, content: vec![Block::text(text)] }
    }

    /// A model message of one text.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self { role: Role::Assistant, content: vec![Block::text(text)] }
    }

    /// See [`Block::weight`].
    pub(crate) fn weight(&self) -> usize {
        Self::FRAME_BYTES + self.content.iter().map(Block::weight).sum::<usize>()
    }
}

/// A part of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Block {
    /// Words.
    Text {
        text: String,
        #[serde(flatten)]
        replay: Replay,
    },
    /// A picture, with its bytes in base64.
    Image { media_type: String, data: Arc<str> },
    /// The model's reasoning, or a summary of it.
    Thinking {
        thinking: String,
        #[serde(flatten)]
        replay: Replay,
    },
    /// A call to a tool.
    ToolUse(ToolUse),
    /// What that call returned.
    ToolResult {
        tool_use_id: String,
        content: String,
        #[serde(default, skip_serializing_if = "Not::not")]
        is_error: bool,
    },
    /// A kind of block that only its own wire format understands.
    #[serde(untagged)]
    Unknown(Replay),
}

/// A model's call to a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    /// What the result will refer to.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Its arguments.
    #[serde(default)]
    pub input: Value,
    /// The arguments as the model sent them, if it made this call through `more_tools`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<Box<Value>>,
    /// What the server wants back with the call.
    #[serde(flatten)]
    pub replay: Replay,
}

impl ToolUse {
    /// Holds arguments that weren't a JSON object, since the history can only hold objects.
    pub(crate) const MALFORMED: &str = "malformed_arguments";

    /// The tool that lists, describes and calls those that aren't in the request.
    pub(crate) const MORE_TOOLS: &str = "more_tools";

    /// A call with these arguments.
    pub fn new(id: impl Into<String>, name: impl Into<String>, input: Value) -> Self {
        Self { id: id.into(), name: name.into(), input, through: None, replay: Replay::default() }
    }

    /// The name and arguments that the model wrote, which a server wants back unchanged.
    pub fn as_written(&self) -> (&str, &Value) {
        self.through.as_ref().map_or((&self.name, &self.input), |arguments| (Self::MORE_TOOLS, arguments))
    }

    /// Reads streamed arguments. An empty text means none.
    pub(crate) fn parse_input(json: &str) -> Value {
        match serde_json::from_str(json) {
            Ok(Value::Object(input)) => input.into(),
            // Some servers encode the arguments twice.
            Ok(Value::String(inner)) if inner.starts_with('{') => Self::parse_input(&inner),
            _ if json.trim().is_empty() => Map::new().into(),
            _ => json!({ Self::MALFORMED: text::head_and_tail(json, 2000) }),
        }
    }
}

impl Block {
    /// A text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), replay: Replay::default() }
    }

    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text { text, .. } = self { Some(text) } else { None }
    }

    /// The call, if this is one.
    pub fn as_call(&self) -> Option<&ToolUse> {
        if let Self::ToolUse(call) = self { Some(call) } else { None }
    }

    /// Bytes of text that would take about as many tokens. A picture's cost has little to do with its size.
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Image { .. } => IMAGE_TOKENS * BYTES_PER_TOKEN,
            block => serde_json::to_vec(block).map_or(0, |json| json.len()),
        }
    }

    pub(crate) fn is_image(&self) -> bool {
        matches!(self, Self::Image { .. })
    }

    /// A picture as OpenAI's formats take it.
    pub(super) fn data_url(&self) -> Option<String> {
        let Self::Image { media_type, data } = self else { return None };
        Some(format!("data:{media_type};base64,{data}"))
    }

    pub(crate) fn is_thinking(&self) -> bool {
        match self {
            Self::Unknown(replay) => replay
                .fields(Wire::Messages)
                .is_some_and(|block| block["type"].as_str().is_some_and(|kind| kind.ends_with("thinking"))),
            other => matches!(other, Self::Thinking { .. }),
        }
    }
}

/// The text blocks, joined.
pub fn text_of(blocks: &[Block]) -> String {
    blocks.iter().filter_map(Block::as_text).collect()
}

/// The tokens of one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Input that was neither read from the cache nor written to it.
    pub input: u64,
    /// Input written to the cache.
    pub cache_write: u64,
    /// Input read from the cache.
    pub cache_read: u64,
    /// Output, thinking included.
    pub output: u64,
    /// The part of `cache_write` that was cached for longer, at a higher price.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub long_cache_write: u64,
    /// What the server says that it billed, in millionths of a US dollar.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub billed_microdollars: Option<u64>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// The size of the whole prompt.
    pub fn prompt(&self) -> u64 {
        self.input.saturating_add(self.cache_write).saturating_add(self.cache_read)
    }

    /// What counts against a goal: input that didn't come from the cache, plus output.
    pub fn spent(&self) -> u64 {
        self.input.saturating_add(self.cache_write).saturating_add(self.output)
    }

    /// Whether the server has counted too few tokens to have read a prompt of this many bytes.
    pub(crate) fn is_too_few_for(&self, bytes: usize, most_bytes_per_token: u64) -> bool {
        self.prompt() >= SMALLEST_REAL_WINDOW && self.prompt().saturating_mul(most_bytes_per_token) < bytes as u64
    }

    /// From OpenAI's counts, in which the cached tokens are parts of the prompt.
    pub(super) fn from_totals(prompt: u64, details: &Value, output: u64) -> Self {
        let cache_read = details["cached_tokens"].as_u64().unwrap_or(0).min(prompt);
        let cache_write = details["cache_write_tokens"].as_u64().unwrap_or(0).min(prompt - cache_read);
        Self { input: prompt - cache_read - cache_write, cache_write, cache_read, output, ..Self::default() }
    }

    /// A server that reports no usage mustn't make every budget endless.
    pub(crate) fn or_estimate(self, request: &Request<'_>, reply: &[Block]) -> Self {
        if self != Self::default() {
            return self;
        }
        let fixed = json!([request.system, request.tools]).to_string().len();
        let input = fixed + request.messages.iter().map(Message::weight).sum::<usize>();
        let output: usize = reply.iter().map(Block::weight).sum();
        Self { input: (input / BYTES_PER_TOKEN) as u64, output: (output / BYTES_PER_TOKEN) as u64, ..self }
    }
}

/// Tokens that were used, and the model that used them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Charge {
    /// The model's id.
    pub model: String,
    /// The tokens.
    pub usage: Usage,
}
