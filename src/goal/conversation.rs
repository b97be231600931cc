//! A conversation as data for another model. JSON structure says who said what, so prose can't pose as a result.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::{
    model::{Block, Message},
    text::{head_and_tail, without_escapes},
};

const LONGEST_TOOL_TEXT: usize = 4000;

/// What is kept of an old file read, when the conversation doesn't fit.
const OLD_READ: usize = 120;
const READING_TOOLS: [&str; 3] = ["read_file", "grep", "glob"];

/// The same for an evaluator: old file reads make way first, since the diff shows what matters of the files.
pub fn evidence(messages: &[Message], budget: usize) -> Vec<Value> {
    let whole = excerpt(messages, budget);
    if whole.len() == messages.len() {
        return whole;
    }
    // No message is shorter than this, so no more than this many could fit.
    let mut recent = messages[messages.len().saturating_sub(budget / 50)..].to_vec();
    let calls = recent.iter().flat_map(|message| &message.content).filter_map(Block::as_call);
    let reads: HashSet<_> =
        calls.filter(|call| READING_TOOLS.contains(&&*call.name)).map(|call| call.id.clone()).collect();
    // The last read may be what the worker's closing words point to.
    for block in recent.iter_mut().rev().skip(2).flat_map(|message| &mut message.content) {
        if let Block::ToolResult { tool_use_id, content, .. } = block
            && reads.contains(tool_use_id)
        {
            *content = head_and_tail(content, OLD_READ).into_owned();
        }
    }
    excerpt(&recent, budget)
}

/// The newest whole messages that fit in `budget` characters of JSON, oldest first.
pub fn excerpt(messages: &[Message], budget: usize) -> Vec<Value> {
    let mut kept = Vec::new();
    let mut room = budget;
    for message in messages.iter().rev() {
        // Many results in one message share a part of the budget, so that they can't crowd out the rest.
        let tool_limit = LONGEST_TOOL_TEXT.min(budget / 2 / message.content.len().max(1));
        let mut text_limit = if kept.is_empty() { room } else { room + 1 };
        let mut entry = render(message, text_limit, tool_limit);
        while kept.is_empty() && length(&entry) > room && text_limit > 0 {
            text_limit = text_limit * 9 / 10;
            entry = render(message, text_limit, tool_limit.min(text_limit));
        }
        let Some(left) = room.checked_sub(length(&entry)) else { break };
        room = left;
        kept.push(entry);
    }
    kept.reverse();
    kept
}

fn length(entry: &Value) -> usize {
    entry.to_string().chars().count() + 1
}

fn render(message: &Message, text_limit: usize, tool_limit: usize) -> Value {
    let parts = message.content.iter().filter_map(|block| match block {
        Block::Text { text, .. } => {
            Some(json!({"type": "text", "text": head_and_tail(&without_escapes(text), text_limit)}))
        }
        Block::ToolUse(call) => {
            let arguments = call.input.to_string();
            let cut = head_and_tail(&arguments, tool_limit);
            let input = if cut == arguments { call.input.clone() } else { cut.into() };
            Some(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input}))
        }
        Block::ToolResult { tool_use_id, content, is_error } => {
            let content = without_escapes(content);
            let content = head_and_tail(&content, tool_limit);
            Some(json!({"type": "tool_result", "id": tool_use_id, "is_error": is_error, "content": content}))
        }
        Block::Image { .. } => Some(json!({"type": "image"})),
        Block::Thinking { .. } | Block::Unknown(_) => None,
    });
    json!({"role": message.role, "content": parts.collect::<Vec<_>>()})
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]
        #[test]
        fn the_newest_message_is_always_there_and_all_fits(texts in prop::collection::vec("[a\"\n好]{0,900}", 1..6)) {
            let messages: Vec<_> = texts.iter().map(|text| Message::assistant(format!("<{text}>"))).collect();
            let kept = excerpt(&messages, 600);
            prop_assert!(json!(kept).to_string().chars().count() <= 601);
            let newest = kept.last().unwrap()["content"][0]["text"].as_str().unwrap();
            prop_assert!(newest.starts_with('<') && newest.ends_with('>'));
        }
    }
}
