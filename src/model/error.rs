//! Why a model call failed, sorted by what can be done about it.

use std::{fmt::Display, time::Duration};

use serde_json::Value;

use super::Usage;
use crate::text;

/// A failed model call.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    /// What can be done about it.
    pub kind: ErrorKind,
    /// The server's own words, where there were any.
    pub message: String,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
    /// What the server had counted, if the reply had begun.
    pub usage: Option<Usage>,
}

/// The kinds of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No connection, a cut or silent stream, or a fault in the server. It may pass.
    Transient,
    /// Too many requests.
    RateLimited,
    /// The model is too busy.
    Overloaded,
    /// The answer wasn't in the expected format.
    Malformed,
    /// The prompt doesn't fit.
    Overflow {
        /// The model's window in tokens, if the server named it.
        window: Option<u32>,
    },
    /// The model can't write a reply as long as the one that was allowed for.
    TooMuchRoom,
    /// A picture was refused.
    BadImage,
    /// A thinking block no longer matches the conversation before it.
    StaleThinking,
    /// The budget is spent, or would be before the server is back, so no other attempt was made.
    OverBudget,
    /// Asking again won't help.
    Fatal,
}

const OVERFLOW_PHRASES: [&str; 23] = [
    "longer than the context length",
    "input length exceeds the context length",
    "larger than the max context size",
    // Ollama says this once it has cut the user's message out of a prompt that was too long.
    "no user query found",
    "prompt is too long",
    "exceed context limit",
    "exceeds the available context size",
    "maximum context length",
    "exceeds the context window",
    "input tokens exceed the configured limit",
    "prompt exceeds max length",
    "exceeded model token limit",
    "context window exceeds limit",
    "contextwindowexceeded",
    "greater than the context length",
    "context size has been exceeded",
    "context length of only",
    "context length is only",
    "exceeds the maximum number of tokens",
    "reduce the length of the messages",
    "maximum prompt length",
    "prompt too long",
    "input is too long",
];

/// The words that come just before the window's size in those messages.
const WINDOW_LEADS: [&str; 10] = [
    "(tpm): limit ",
    " > ",
    "context size (",
    "context length is ",
    "context length is only ",
    "context length of only ",
    "limit of ",
    "token limit: ",
    "tokens allowed (",
    "prompt length is ",
];

/// Codes that come with a 429, though no wait would help.
const OUT_OF_MONEY: [&str; 4] =
    ["spend_limit_reached", "spend_limit_exceeded", "insufficient_quota", "credit_balance_exhausted"];
const POLICY_CODES: [&str; 3] = ["invalid_prompt", "bio_policy", "misalignment_policy_violation"];
const OUTPUT_LIMIT_NAMES: [&str; 6] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "maxoutputtokens", "maximum tokens"];

impl ModelError {
    /// An error with no advice on when to retry.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, usage: None }
    }

    pub(crate) fn malformed(what: impl Display) -> Self {
        Self::new(ErrorKind::Malformed, format!("malformed reply from the server: {what}"))
    }

    pub(crate) fn cut_short() -> Self {
        Self::new(ErrorKind::Transient, "the stream ended before the reply was complete")
    }

    pub(crate) fn cut_in_silence(window: u64) -> Self {
        let message = format!(
            "the server cuts the prompt to about {window} tokens without saying so. Give it a larger window; \
             for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768"
        );
        Self::new(ErrorKind::Overflow { window: window.try_into().ok() }, message)
    }

    /// Reads an error body. One that arrives mid-stream has no status.
    pub(crate) fn from_body(status: Option<u16>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini wraps its error in a list.
        let outer = json.get(0).unwrap_or(&json);
        // The Responses API has its error in a failed response, or at the top of an event.
        let error =
            [&outer["error"], &outer["response"]["error"]].into_iter().find(|error| !error.is_null()).unwrap_or(outer);
        // OpenRouter's own message only says that the provider failed.
        let places = [&error["metadata"]["raw"], &error["message"], error, &json["message"]];
        let said = places.into_iter().find_map(Value::as_str).unwrap_or(body);
        let code = status.unwrap_or_else(|| status_implied_by(error));
        let lower = said.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let is_stale_thinking = says(&["bound to a different conversation"])
            || (says(&["thinking"]) && says(&["signature"]))
            || error["code"] == "invalid_encrypted_content";
        let overflow = ErrorKind::Overflow { window: window_in(&lower) };
        let kind = match code {
            _ if OUT_OF_MONEY.iter().any(|code| body.contains(code)) => ErrorKind::Fatal,
            // One request is over the allowance for a whole minute.
            429 if says(&["request too large"]) => overflow,
            429 => ErrorKind::RateLimited,
            529 => ErrorKind::Overloaded,
            _ if says(&OVERFLOW_PHRASES) || code == 413 || error["code"] == "context_length_exceeded" => overflow,
            400 if is_stale_thinking => ErrorKind::StaleThinking,
            400 if error["code"] == "tool_use_failed" => ErrorKind::Malformed,
            400 | 422 if says(&OUTPUT_LIMIT_NAMES) => ErrorKind::TooMuchRoom,
            400 | 415 | 422 if says(&["image", "multimodal"]) => ErrorKind::BadImage,
            _ if says(&["image input", "input_image"]) => ErrorKind::BadImage,
            408 | 409 | 500.. => ErrorKind::Transient,
            _ => ErrorKind::Fatal,
        };
        let said = text::brief(said, 600);
        let message = status.map_or_else(|| said.clone(), |status| format!("HTTP {status}: {said}"));
        Self { retry_after: error["resets_in_seconds"].as_u64().map(Duration::from_secs), ..Self::new(kind, message) }
    }
}

fn status_implied_by(error: &Value) -> u16 {
    let numeric = error["code"].as_u64().and_then(|code| code.try_into().ok());
    numeric.unwrap_or(match error["type"].as_str().unwrap_or_default() {
        "overloaded_error" => 529,
        "rate_limit_error" => 429,
        "invalid_request_error" | "authentication_error" | "billing_error" | "permission_error" => 400,
        _ if error["code"] == "rate_limit_exceeded" => 429,
        _ if error["code"]
            .as_str()
            .is_some_and(|code| POLICY_CODES.contains(&code) || code.starts_with("invalid_")) =>
        {
            400
        }
        _ => 500,
    })
}

fn window_in(message: &str) -> Option<u32> {
    WINDOW_LEADS.iter().find_map(|lead| {
        let digits = message.split_once(lead)?.1.chars().take_while(|c| c.is_ascii_digit() || *c == ',');
        digits.filter(char::is_ascii_digit).collect::<String>().parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::{ErrorKind::*, *};

    #[test]
    fn errors_are_sorted_by_their_remedy() {
        let overflow = |window| Overflow { window: Some(window) };
        for (status, kind, message, expected) in [
            (Some(400), "", "prompt is too long: 31000 tokens > 30000 maximum", overflow(30000)),
            (Some(400), "", "request (3031 tokens) exceeds the available context size (2048 tokens)", overflow(2048)),
            (Some(400), "", "This model's maximum context length is 128,000 tokens.", overflow(128_000)),
            (Some(400), "", "messages.1: thinking is bound to a different conversation", StaleThinking),
            (Some(400), "", "messages.1.content.0: Invalid `signature` in `thinking` block", StaleThinking),
            (Some(400), "", "The input (9000) exceeds the maximum number of tokens allowed (8192).", overflow(8192)),
            (None, "", "The model is loaded with context length of only 4096 tokens", overflow(4096)),
            (Some(429), "enforced_spend_limit_reached", "no", Fatal),
            (Some(429), "organization_spend_limit_exceeded", "no", Fatal),
            (
                Some(429),
                "tokens",
                "Request too large for m on tokens per min (TPM): Limit 30000, Requested 41000.",
                overflow(30000),
            ),
            (
                Some(400),
                "",
                "the prompt is longer than the context length currently available",
                Overflow { window: None },
            ),
            (Some(500), "", "no user query found in messages", Overflow { window: None }),
            (Some(400), "", "max_tokens: 16000 > 4096, which is the maximum allowed", TooMuchRoom),
            (Some(400), "", "messages.2.content.1.image.source.base64: invalid image", BadImage),
            (Some(500), "", "image input is not supported", BadImage),
            (Some(401), "authentication_error", "no", Fatal),
            (Some(503), "", "no", Transient),
            (None, "overloaded_error", "busy", Overloaded),
            (None, "api_error", "oops", Transient),
        ] {
            let body = serde_json::json!({"error": {"type": kind, "message": message}}).to_string();
            assert_eq!(ModelError::from_body(status, &body).kind, expected, "{message}");
        }
    }
}
