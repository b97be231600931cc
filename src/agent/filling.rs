//! What fills an agent's context window.

use std::fmt;

use super::Agent;
use crate::text;

/// Estimates, in tokens.
#[derive(Default)]
pub struct Filling {
    window: u64,
    parts: [(&'static str, u64); 5],
}

impl Agent {
    /// Leaves the figures where they can be read while the agent is busy.
    pub(crate) fn measure(&self) {
        let tools = match &self.specs {
            Some(_) => self.history.prefix_bytes.saturating_sub(self.system.len()),
            None => serde_json::to_vec(&self.tools.specs()).map_or(0, |json| json.len()),
        };
        let [words, results, rest] = self.history.bytes_by_kind();
        let parts = [
            ("system prompt and instructions", self.system.len()),
            ("tools", tools),
            ("messages and calls", words),
            ("results", results),
            ("thinking, pictures and the rest", rest),
        ];
        let parts = parts.map(|(name, bytes)| (name, self.history.tokens_in(bytes)));
        *self.context.filling.lock() = Filling { window: self.window.usable(), parts };
    }
}

impl fmt::Display for Filling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used: u64 = self.parts.iter().map(|(_, tokens)| tokens).sum();
        let share = used * 100 / self.window.max(1);
        writeln!(
            f,
            "Context: about {} of {} ({share}%). /compact frees some.",
            used,
            text::count(self.window as usize, "token")
        )?;
        self.parts.iter().try_for_each(|(name, tokens)| writeln!(f, "{tokens:>8}  {name}"))
    }
}
