//! Puts a streamed message together.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::model::{Block, ModelError, Observer, Progress, Reply, StopReason, ToolUse, Usage, http::EventStream};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum StreamEvent {
    MessageStart {
        message: Value,
    },
    ContentBlockStart {
        index: usize,
        content_block: Map<String, Value>,
    },
    ContentBlockDelta {
        index: usize,
        delta: Delta,
    },
    MessageDelta {
        #[serde(default)]
        delta: Value,
        #[serde(default)]
        usage: Value,
    },
    MessageStop,
    Error,
    #[serde(other)]
    Skipped,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Delta {
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(rename = "input_json_delta")]
    InputJson { partial_json: String },
    #[serde(rename = "citations_delta")]
    Citation { citation: Value },
    #[serde(other)]
    Skipped,
}

/// A block that is still arriving, held as raw JSON so that nothing unknown is lost.
struct Draft {
    fields: Map<String, Value>,
    input_json: String,
}

impl Draft {
    fn set(&mut self, field: &str, value: impl Into<Value>) {
        self.fields.insert(field.into(), value.into());
    }

    fn append(&mut self, field: &str, more: &str) {
        match self.fields.get_mut(field) {
            Some(Value::String(text)) => text.push_str(more),
            _ => self.set(field, more),
        }
    }

    async fn apply(&mut self, delta: Delta, observer: &dyn Observer) {
        match delta {
            Delta::Text { text } => {
                self.append("text", &text);
                observer.notice(Progress::Text(text)).await;
            }
            Delta::Thinking { thinking } => {
                self.append("thinking", &thinking);
                observer.notice(Progress::Thinking(thinking)).await;
            }
            Delta::Signature { signature } => self.set("signature", signature),
            Delta::InputJson { partial_json } => self.input_json += &partial_json,
            Delta::Citation { citation } => match self.fields.get_mut("citations") {
                Some(Value::Array(citations)) => citations.push(citation),
                _ => self.set("citations", [citation]),
            },
            Delta::Skipped => {}
        }
    }

    fn finish(mut self) -> Result<Block, ModelError> {
        let is_call = self.fields.get("type").is_some_and(|kind| kind == "tool_use");
        if !self.input_json.is_empty() || (is_call && !self.fields.get("input").is_some_and(Value::is_object)) {
            self.fields.insert("input".into(), ToolUse::parse_input(&self.input_json));
        }
        match serde_json::from_value(self.fields.into()).map_err(ModelError::malformed)? {
            Block::Unknown(_) if is_call => Err(ModelError::malformed("a tool call without an id or a name")),
            block => Ok(block),
        }
    }
}

pub async fn read(events: EventStream, model: &str, observer: &dyn Observer) -> Result<Reply, ModelError> {
    let mut usage = Usage::default();
    match read_blocks(events, &mut usage, observer).await {
        Ok((content, stop)) => Ok(Reply { model: model.to_owned(), content, stop, usage }),
        Err(error) => Err(ModelError { usage: Some(usage).filter(|usage| usage.prompt() > 0), ..error }),
    }
}

async fn read_blocks(
    mut events: EventStream,
    usage: &mut Usage,
    observer: &dyn Observer,
) -> Result<(Vec<Block>, StopReason), ModelError> {
    let mut drafts = BTreeMap::new();
    let mut stop = StopReason::Finished;
    loop {
        let data = events.next().await?.ok_or_else(ModelError::cut_short)?;
        let event = serde_json::from_str(&data).map_err(|error| {
            if data.trim_start().starts_with("{\"error\"") {
                ModelError::from_body(None, &data)
            } else {
                ModelError::malformed(error)
            }
        })?;
        match event {
            StreamEvent::MessageStart { message } => update_usage(usage, &message["usage"]),
            StreamEvent::ContentBlockStart { index, content_block } => {
                drafts.insert(index, Draft { fields: content_block, input_json: String::new() });
            }
            StreamEvent::ContentBlockDelta { index, delta } => {
                let draft = drafts.get_mut(&index).ok_or_else(|| ModelError::malformed("a delta before its block"))?;
                draft.apply(delta, observer).await;
            }
            StreamEvent::MessageDelta { delta, usage: counts } => {
                update_usage(usage, &counts);
                stop = stop_reason(&delta).unwrap_or(stop);
            }
            StreamEvent::MessageStop => break,
            StreamEvent::Error => return Err(ModelError::from_body(None, &data)),
            StreamEvent::Skipped => {}
        }
    }
    events.finish().await;
    let content = drafts.into_values().map(Draft::finish).collect::<Result<_, _>>()?;
    Ok((content, stop))
}

/// Counts are cumulative: one that is present replaces the last.
fn update_usage(usage: &mut Usage, counts: &Value) {
    for (name, count) in [
        ("input_tokens", &mut usage.input),
        ("cache_creation_input_tokens", &mut usage.cache_write),
        ("cache_read_input_tokens", &mut usage.cache_read),
        ("output_tokens", &mut usage.output),
    ] {
        *count = counts[name].as_u64().unwrap_or(*count);
    }
    usage.long_cache_write =
        counts["cache_creation"]["ephemeral_1h_input_tokens"].as_u64().unwrap_or(usage.long_cache_write);
}

fn stop_reason(delta: &Value) -> Option<StopReason> {
    Some(match delta["stop_reason"].as_str()? {
        "max_tokens" => StopReason::MaxTokens,
        "pause_turn" => StopReason::Paused,
        "model_context_window_exceeded" => StopReason::WindowFull,
        "schema_enforcement_failed" => StopReason::Invalid,
        "refusal" => {
            let details = ["category", "explanation"].map(|name| delta["stop_details"][name].as_str());
            StopReason::Refused(details.into_iter().flatten().collect::<Vec<_>>().join(": "))
        }
        _ => StopReason::Finished,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::model::{
        ErrorKind,
        tests::{block_on, chunked},
    };

    fn read_split(events: &[Value], chunk: usize) -> Result<Reply, ModelError> {
        let text: String = events.iter().map(|event| format!(": comment\r\ndata: {event}\r\n\r\n")).collect();
        block_on(read(chunked(&text, chunk), "m", &()))
    }

    fn sample() -> Vec<Value> {
        let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
        let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        vec![
            json!({"type": "message_start", "message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 7}}}),
            start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
            delta(0, json!({"type": "signature_delta", "signature": "sig"})),
            start(1, json!({"type": "novel", "payload": [1]})),
            json!({"type": "something_new"}),
            start(2, json!({"type": "text", "text": "", "mood": "calm"})),
            delta(2, json!({"type": "text_delta", "text": "好"})),
            start(3, json!({"type": "tool_use", "id": "a", "name": "bash"})),
            delta(3, json!({"type": "input_json_delta", "partial_json": "{\"command\":"})),
            delta(3, json!({"type": "input_json_delta", "partial_json": "\"ls\"}"})),
            start(4, json!({"type": "tool_use", "id": "b", "name": "list"})),
            json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"},
                "usage": {"input_tokens": null, "output_tokens": 9}}),
            json!({"type": "message_stop"}),
        ]
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(48))]
        #[test]
        fn a_reply_is_kept_whole_however_it_is_split(chunk in 1usize..200) {
            let reply = read_split(&sample(), chunk).unwrap();
            prop_assert_eq!(json!(reply.content), json!([
                {"type": "thinking", "thinking": "", "signature": "sig"},
                {"type": "novel", "payload": [1]},
                {"type": "text", "text": "好", "mood": "calm"},
                {"type": "tool_use", "id": "a", "name": "bash", "input": {"command": "ls"}},
                {"type": "tool_use", "id": "b", "name": "list", "input": {}},
            ]));
            prop_assert_eq!(reply.usage, Usage { input: 5, cache_read: 7, output: 9, ..Usage::default() });
        }

        #[test]
        fn a_stream_cut_anywhere_is_a_failure(kept in 0usize..13) {
            prop_assert_eq!(read_split(&sample()[..kept], 64).unwrap_err().kind, ErrorKind::Transient);
        }
    }
}
