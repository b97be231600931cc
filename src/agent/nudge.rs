//! A reply that only looks like an ending: an empty one, or a call written as text.

use std::sync::{
    LazyLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use async_trait::async_trait;
use regex_lite::Regex;

use super::{Hook, Stop, Stopping, ToolRegistry};
use crate::{
    model::ToolUse,
    protocol::{Outcome, ToolOutput, lead_in},
    text,
};

/// How chat templates open a call. A server that doesn't parse them passes them on as text.
const CALL_MARKS: [&str; 8] = [
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<invoke name=",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call",
    "<｜tool▁call",
];

static JSON_CALL: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r#""(?:name|tool)"\s*:\s*"(\w+)"\s*,\s*"(?:arguments|parameters|input)""#));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Empty,
    CallAsText,
}

impl Flaw {
    pub(super) fn of(reply: &str, tools: &ToolRegistry) -> Option<Self> {
        let reply = reply.rsplit("</think>").next().unwrap_or_default().trim();
        // A mark in a code span is being spoken of. One in a fence is being used.
        let prose = reply.replace("```", "");
        let has_mark = prose.split('`').step_by(2).any(|prose| CALL_MARKS.iter().any(|mark| prose.contains(mark)));
        let is_tool = |name: &str| name == ToolUse::MORE_TOOLS || tools.find(name).is_some();
        if reply.is_empty() {
            Some(Self::Empty)
        } else if has_mark
            || (prose.trim_end().ends_with(['}', ']']) && JSON_CALL.captures_iter(reply).any(|call| is_tool(&call[1])))
        {
            Some(Self::CallAsText)
        } else {
            None
        }
    }
}

/// Answers the first such reply, and makes the second an error. Under a goal, the gate answers them.
pub struct Nudge<G> {
    has_goal: G,
    has_nudged: AtomicBool,
}

impl<G> Nudge<G> {
    pub fn new(has_goal: G) -> Self {
        Self { has_goal, has_nudged: false.into() }
    }
}

#[async_trait]
impl<G: Fn() -> bool + Send + Sync> Hook for Nudge<G> {
    fn begin_query(&self) {
        self.has_nudged.store(false, Relaxed);
    }

    async fn answered(&self, _: &ToolUse, _: &ToolOutput) {
        self.begin_query();
    }

    async fn stop(&self, stopping: &mut Stopping<'_>) {
        let (nudge, failure) = match stopping.flaw.filter(|_| !stopping.background && !(self.has_goal)()) {
            None => return,
            Some(Flaw::Empty) => (
                "Your reply was empty. Go on, or say what you did.",
                "the worker's reply was empty, twice; try again, or try another model",
            ),
            Some(Flaw::CallAsText) => (
                "You wrote a call as text, so nothing ran. Make it a real tool call.",
                "the worker writes its calls as text, so none ran; use a model and a server that support tools",
            ),
        };
        stopping.decision = if self.has_nudged.swap(true, Relaxed) {
            Stop::End(Outcome::error(failure))
        } else {
            Stop::Block(format!("{} {nudge}", lead_in::REMINDER))
        };
    }
}
