//! Where servers of one wire format disagree. No request suits them all, so each is learnt from a refusal.

use super::{ErrorKind, ModelError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// Reasoning models behind chat completions refuse `max_tokens`, and many servers know no other name.
    MaxCompletionTokens,
    /// DeepSeek wants `reasoning_content` in every reply, even one whose thinking was dropped.
    ReasoningInEveryReply,
    /// Mistral's template has no place for a user message straight after a tool result.
    ReplyAfterResults,
    /// Some servers refuse to be asked for the usage.
    NoStreamOptions,
    /// Some gateways refuse to stream a call's arguments.
    NoEagerInput,
    NoLongCache,
    NoCacheMarks,
    /// OpenAI gives summaries of reasoning only to verified organisations.
    NoSummary,
    NoEncryptedReasoning,
    NoEffort,
}

/// A refusal names a quirk if it has all of these words. The first that is new is taken.
const SIGNS: [(&[&str], Quirk); 14] = [
    (&["max_tokens", "not supported", "max_completion_tokens"], Quirk::MaxCompletionTokens),
    (&["reasoning_content", "thinking"], Quirk::ReasoningInEveryReply),
    (&["role 'user' after role 'tool'"], Quirk::ReplyAfterResults),
    (&["stream_options"], Quirk::NoStreamOptions),
    (&["eager_input_streaming"], Quirk::NoEagerInput),
    (&["cache_control", "ttl"], Quirk::NoLongCache),
    (&["prompt_cache_options"], Quirk::NoLongCache),
    (&["cache_control"], Quirk::NoCacheMarks),
    (&["reasoning", "summar"], Quirk::NoSummary),
    (&["encrypted", "not supported"], Quirk::NoEncryptedReasoning),
    (&["effort"], Quirk::NoEffort),
    (&["does not support thinking"], Quirk::NoEffort),
    (&["unsupported value", "supported values", "'high'"], Quirk::NoEffort),
    (&["output_config:"], Quirk::NoEffort),
];

impl Quirk {
    pub fn named_by(error: &ModelError) -> impl Iterator<Item = Self> {
        let is_refusal = matches!(error.kind, ErrorKind::Fatal | ErrorKind::TooMuchRoom);
        let message = if is_refusal { error.message.to_lowercase() } else { String::new() };
        SIGNS
            .into_iter()
            .filter(move |(words, _)| words.iter().all(|word| message.contains(word)))
            .map(|(_, quirk)| quirk)
    }
}
