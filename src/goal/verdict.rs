//! The evaluator's answer, read strictly: anything unclear is an error, never a yes.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text;

const MOST_PARTS: usize = 5;

/// What an evaluator concluded.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// The conclusion.
    pub finding: Finding,
    /// The evidence, or what is missing.
    pub reason: String,
    /// The condition broken down, for the panel.
    pub parts: Vec<Part>,
}

/// The conclusions that an evaluator can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The condition holds.
    Met,
    /// It doesn't hold yet.
    NotMet,
    /// No further work could meet it.
    Impossible,
    /// Only a person can move it on.
    NeedsUser,
}

/// One part of a condition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    /// The part, in a few words.
    pub text: String,
    /// Whether it holds.
    pub met: bool,
}

impl Part {
    /// A part is met only if it plainly says so.
    fn read(part: &Value) -> Self {
        let text = part["text"].as_str().or(part.as_str()).map_or_else(|| part.to_string(), str::to_owned);
        Self { text: text::brief(&text, 200), met: part["met"] == true }
    }
}

impl Verdict {
    /// The condition holds.
    pub fn met(reason: impl Into<String>) -> Self {
        Self { finding: Finding::Met, reason: reason.into(), parts: Vec::new() }
    }

    /// The condition doesn't hold yet.
    pub fn not_met(reason: impl Into<String>) -> Self {
        Self { finding: Finding::NotMet, ..Self::met(reason) }
    }
}

/// Serde refuses a field that is given twice, so `"ok"` can't be said both ways.
#[derive(Deserialize)]
struct Answer {
    ok: bool,
    reason: String,
    #[serde(default)]
    impossible: bool,
    #[serde(default)]
    needs_user: bool,
    #[serde(default)]
    parts: Value,
}

impl FromStr for Verdict {
    type Err = String;

    /// Reads the JSON object that the answer ends with. Prose, a fence or a `<think>` block may come before it.
    fn from_str(answer: &str) -> Result<Self, String> {
        let answer = match answer.split_once("</think>") {
            // A reason may quote the tag.
            Some((thought, said)) if !text::unfenced(thought).starts_with(['{', '`']) => said,
            None if answer.trim_start().starts_with("<think>") => return Err("its thinking never ends".into()),
            _ => answer,
        };
        let objects = objects_with_a_verdict(answer);
        let (last, rest) = objects.last().ok_or("it has no JSON object with an `ok` field")?;
        let verdict = Self::from_json(last)?;
        let passes = |verdict: &Self| verdict.finding == Finding::Met && verdict.parts.iter().all(|part| part.met);
        let agrees = |other: Self| other.finding == verdict.finding && passes(&other) == passes(&verdict);
        if !objects.iter().all(|(json, _)| Self::from_json(json).is_ok_and(agrees)) {
            return Err("it holds two verdicts that disagree".into());
        }
        // What follows could take it back, as in: the agent printed {"ok": true, …}, which is false.
        if passes(&verdict) && rest.contains(char::is_alphanumeric) {
            return Err("words follow its JSON object".into());
        }
        Ok(verdict)
    }
}

/// Each outermost JSON object that has an `ok` field, and the text after it.
fn objects_with_a_verdict(answer: &str) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    let mut rest = answer;
    while let Some(start) = rest.find('{') {
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let Some(Ok(value)) = values.next() else {
            rest = &rest[start + 1..];
            continue;
        };
        let (json, after) = rest[start..].split_at(values.byte_offset());
        if value.get("ok").is_some() {
            found.push((json, after));
        }
        rest = after;
    }
    found
}

impl Verdict {
    fn from_json(json: &str) -> Result<Self, String> {
        let answer: Answer = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let finding = match answer {
            _ if answer.reason.trim().is_empty() => return Err("its reason is blank".into()),
            Answer { ok: true, impossible: true, .. } => return Err("it says both ok and impossible".into()),
            Answer { needs_user: true, .. } => Finding::NeedsUser,
            Answer { impossible: true, .. } => Finding::Impossible,
            Answer { ok: true, .. } => Finding::Met,
            Answer { .. } => Finding::NotMet,
        };
        let mut parts = match answer.parts {
            Value::Null => Vec::new(),
            Value::Array(parts) => parts.iter().map(Part::read).collect(),
            _ => return Err("its parts are not a list".into()),
        };
        if parts.len() > MOST_PARTS {
            // An unmet part blocks, so it must not be the one that is dropped.
            parts.sort_by_key(|part| part.met);
            parts.truncate(MOST_PARTS);
        }
        Ok(Self { finding, reason: text::head_and_tail(answer.reason.trim(), 4000).into_owned(), parts })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_cannot_be_read_is_unmet_and_hides_no_other() {
        let parts = r#"[{"text":"a","met":false},{"text":"b","met":null},{"text":"c","met":"true"},"d",{"text":"e","met":true}]"#;
        let verdict: Verdict = format!(r#"{{"ok":true,"reason":"r","parts":{parts}}}"#).parse().unwrap();
        let read: Vec<_> = verdict.parts.iter().map(|part| (part.text.as_str(), part.met)).collect();
        assert_eq!(read, [("a", false), ("b", false), ("c", false), ("d", false), ("e", true)]);
    }

    #[test]
    fn only_one_clear_object_is_a_verdict() {
        for answer in [
            r#"{"ok":true,"reason":"r"}"#,
            r#"The {check} passed. {"ok":true,"reason":"draft"} So: {"reason":"r","ok":true}"#,
            r#"<think>{"ok":false,"reason":"hm"}</think> {"ok":true,"reason":"r"}"#,
            "```json\n{\"ok\":true,\"reason\":\"r\",\"parts\":null}\n```\n",
        ] {
            assert_eq!(answer.parse(), Ok(Verdict::met("r")));
        }
        for answer in [
            "yes",
            r#"It printed {"ok":true,"reason":"r"}, which is false."#,
            r#"<think>{"ok":true,"reason":"r"}"#,
            r#"{"ok":true,"reason":"r","parts":7}"#,
            r#"[true,"r"]"#,
            r#"{"ok":1,"reason":"r"}"#,
            r#"{"ok":true,"reason":" "}"#,
            r#"{"ok":false,"ok":true,"reason":"r"}"#,
            r#"{"ok":true,"reason":"r","impossible":true}"#,
            r#"{"ok":true,"reason":"r","impossible":"no"}"#,
            r#"{"ok":true,"reason":"r"} {"ok":false,"reason":"r"}"#,
        ] {
            assert!(answer.parse::<Verdict>().is_err(), "{answer}");
        }
    }
}
