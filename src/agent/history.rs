//! The conversation, as a fold of events. It is append-only between compactions.

use std::collections::VecDeque;

use crate::{
    model::{BYTES_PER_TOKEN, Block, Message, Picture, Role, Usage},
    protocol::{Event, Origin},
};

/// A server's own count can only raise the estimate.
const LEAST_TOKENS_PER_BYTE: f64 = 1.0 / BYTES_PER_TOKEN as f64;

/// Few prompts have more bytes to a token than the first, and none more than the second.
const LOOSE_BYTES_PER_TOKEN: u64 = 5;
const STALLED_BYTES_PER_TOKEN: u64 = 32;
/// The digest that is logged when the server has refused the thinking.
pub(super) const VOID_PREFIX: &str = "";

#[derive(Default)]
pub struct History {
    messages: Vec<Message>,
    /// The last reply's calls that have no result yet, in order.
    open: VecDeque<String>,
    /// The user's own words, which compaction keeps.
    requests: Vec<String>,
    /// The digest of the system prompt and tools that the thinking blocks are bound to.
    prefix: Option<String>,
    bytes: usize,
    pub(super) prefix_bytes: usize,
    tally: Tally,
    tokens_per_byte: f64,
    /// The server's count of the last request, and the bytes of text in it.
    last_count: Option<(u64, usize)>,
    /// Whether the server has just refused this history as too long.
    pub(super) overflowed: bool,
}

/// What the messages hold, by kind.
#[derive(Default)]
struct Tally {
    /// Of words, calls and results, which any server must read.
    text_bytes: usize,
    /// The part of that which is results.
    result_bytes: usize,
    images: usize,
    image_bytes: usize,
}

impl Tally {
    fn add(&mut self, block: &Block) {
        match block {
            Block::Text { text, .. } => self.text_bytes += text.len(),
            Block::ToolResult { content, .. } => {
                self.text_bytes += content.len();
                self.result_bytes += content.len();
            }
            Block::ToolUse(call) => self.text_bytes += call.input.to_string().len(),
            Block::Image { data, .. } => {
                self.images += 1;
                self.image_bytes += data.len();
            }
            Block::Thinking { .. } | Block::Unknown(_) => {}
        }
    }
}

pub(super) fn size_of(messages: &[Message]) -> usize {
    messages.iter().map(Message::weight).sum()
}

pub(super) fn forget_thinking(messages: &mut [Message]) {
    for message in messages {
        message.content.retain(|block| !block.is_thinking());
    }
}

impl History {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::User { origin, text } => {
                if origin.is_query() {
                    self.requests.retain(|request| request != text);
                    self.requests.push(text.clone());
                }
                // A log with a damaged line may have lost a result, and the service refuses a call without one.
                for tool_use_id in self.open_calls() {
                    self.push(Role::User, Block::ToolResult { tool_use_id, content: "Lost.".into(), is_error: true });
                }
                self.push(Role::User, Block::text(text));
            }
            Event::Assistant { content } => {
                if !self.open.is_empty() || self.messages.is_empty() {
                    self.apply(&Event::User { origin: Origin::Note, text: "[Part of the log is lost.]".into() });
                }
                for block in content {
                    self.push(Role::Assistant, block.clone());
                }
            }
            Event::ToolFinished { id, output } if self.open.contains(id) => {
                let content = if output.content.is_empty() { "(empty)".into() } else { output.content.clone() };
                let result = Block::ToolResult { tool_use_id: id.clone(), content, is_error: output.is_error };
                self.push(Role::User, result);
            }
            Event::Picture(Picture { caption, media_type, data }) => {
                self.push(Role::User, Block::text(format!("[Picture: {caption}]")));
                self.push(Role::User, Block::Image { media_type: media_type.clone(), data: data.clone() });
            }
            Event::Compacted { messages, requests, .. } => {
                (self.messages, self.open) = (messages.clone(), VecDeque::new());
                messages.iter().flat_map(|message| &message.content).for_each(|block| self.track_calls(block));
                self.requests = requests.clone();
                self.overflowed = false;
                self.change_prefix(None);
            }
            Event::Prefix { digest } => self.change_prefix((digest != VOID_PREFIX).then(|| digest.clone())),
            _ => {}
        }
    }

    fn track_calls(&mut self, block: &Block) {
        if let Block::ToolResult { tool_use_id, .. } = block {
            let at = self.open.iter().position(|id| id == tool_use_id);
            at.and_then(|at| self.open.remove(at));
        }
        self.open.extend(block.as_call().map(|call| call.id.clone()));
    }

    fn push(&mut self, role: Role, block: Block) {
        self.track_calls(&block);
        self.bytes += block.weight();
        self.tally.add(&block);
        match self.messages.last_mut() {
            Some(last) if last.role == role => {
                // Results come first in their message, so a later one goes before an earlier one's picture.
                let is_result = |block: &Block| matches!(block, Block::ToolResult { .. });
                let at = if is_result(&block) { last.content.partition_point(is_result) } else { last.content.len() };
                last.content.insert(at, block);
            }
            _ => {
                self.bytes += Message::FRAME_BYTES;
                self.messages.push(Message { role, content: vec![block] });
            }
        }
    }

    /// A thinking block is signed over all that comes before it, so a change there voids them all.
    fn change_prefix(&mut self, prefix: Option<String>) {
        forget_thinking(&mut self.messages);
        self.prefix = prefix;
        self.bytes = size_of(&self.messages);
        self.tally = Tally::default();
        self.messages.iter().flat_map(|message| &message.content).for_each(|block| self.tally.add(block));
    }

    /// The last reply's calls that have no result yet.
    pub fn open_calls(&self) -> Vec<String> {
        self.open.iter().cloned().collect()
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(super) fn requests(&self) -> &[String] {
        &self.requests
    }

    pub(super) fn prefix(&self) -> Option<&String> {
        self.prefix.as_ref()
    }

    /// Learns from the server's count of the request that it has just answered.
    pub(super) fn calibrate(&mut self, prompt_tokens: u64) {
        self.tokens_per_byte = (prompt_tokens as f64 / (self.prefix_bytes + self.bytes).max(1) as f64).min(2.0);
    }

    /// Whether the server has dropped a part of that request in silence: it has grown, and its count has stalled.
    pub(super) fn was_cut(&mut self, usage: &Usage) -> bool {
        let (tokens, bytes) = (usage.prompt(), self.prefix_bytes + self.tally.text_bytes);
        let has_stalled = self.last_count.replace((tokens, bytes)).is_some_and(|(tokens_before, bytes_before)| {
            let growth = bytes.saturating_sub(bytes_before);
            growth > 0 && tokens.saturating_sub(tokens_before) < growth as u64 / STALLED_BYTES_PER_TOKEN
        });
        has_stalled && usage.is_too_few_for(bytes, LOOSE_BYTES_PER_TOKEN)
    }

    pub(super) fn images(&self) -> usize {
        self.tally.images
    }

    pub(super) fn image_bytes(&self) -> usize {
        self.tally.image_bytes
    }

    /// An estimate of the next request's size.
    pub fn tokens(&self) -> u64 {
        self.tokens_in(self.prefix_bytes + self.bytes)
    }

    pub(super) fn tokens_in(&self, bytes: usize) -> u64 {
        (bytes as f64 * self.tokens_per_byte.max(LEAST_TOKENS_PER_BYTE)) as u64
    }

    /// Of words and calls, of results, and of all else.
    pub(super) fn bytes_by_kind(&self) -> [usize; 3] {
        let Tally { text_bytes, result_bytes, .. } = self.tally;
        [text_bytes - result_bytes, result_bytes, self.bytes.saturating_sub(text_bytes)]
    }

    pub(super) fn bytes_in(&self, tokens: u64) -> usize {
        (tokens as f64 / self.tokens_per_byte.max(LEAST_TOKENS_PER_BYTE)) as usize
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::ToolUse;

    fn turn(n: usize) -> [Event; 4] {
        let ids = [format!("{n}a"), format!("{n}b")];
        let content = ids.iter().map(|id| Block::ToolUse(ToolUse::new(id, "t", serde_json::json!({})))).collect();
        let [first, second] = ids.map(|id| Event::ToolFinished { id, output: "done".to_owned().into() });
        [Event::User { origin: Origin::User, text: "go".into() }, Event::Assistant { content }, first, second]
    }

    fn calls(message: &Message) -> Vec<&String> {
        let mut ids: Vec<_> = message.content.iter().filter_map(Block::as_call).map(|call| &call.id).collect();
        ids.sort();
        ids
    }

    fn leading_results(message: &Message) -> Vec<&String> {
        let results = message.content.iter().map_while(|block| match block {
            Block::ToolResult { tool_use_id, .. } => Some(tool_use_id),
            _ => None,
        });
        let mut ids: Vec<_> = results.collect();
        ids.sort();
        ids
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]
        #[test]
        fn whatever_lines_a_log_loses_each_call_has_one_result(
            kept in prop::collection::vec(prop::bool::weighted(0.7), 20),
        ) {
            let mut history = History::default();
            for (event, _) in (0..5).flat_map(turn).zip(kept).filter(|(_, kept)| *kept) {
                history.apply(&event);
            }
            history.apply(&Event::User { origin: Origin::User, text: "again".into() });

            prop_assert_eq!(history.messages()[0].role, Role::User);
            for pair in history.messages().windows(2) {
                prop_assert_eq!(calls(&pair[0]), leading_results(&pair[1]));
            }
        }
    }
}
