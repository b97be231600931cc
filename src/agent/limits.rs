//! Hooks that stop an agent which would otherwise go on for ever.

use std::{
    collections::VecDeque,
    hash::{DefaultHasher, Hash, Hasher},
    mem,
    ops::ControlFlow::{self, Break, Continue},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Agent, Hook};
use crate::{
    model::ToolUse,
    protocol::{Outcome, Status, ToolOutput, lead_in::REMINDER},
    text,
};

const LONGEST_CYCLE: usize = 4;
const WARN_AT: u32 = 5;

/// Model calls for one query.
pub struct TurnLimit {
    most: u32,
    used: AtomicU32,
    reason: &'static str,
}

impl TurnLimit {
    pub fn new(most: u32, reason: &'static str) -> Self {
        Self { most, used: 0.into(), reason }
    }
}

#[async_trait]
impl Hook for TurnLimit {
    fn begin_query(&self) {
        self.used.store(0, Relaxed);
    }

    async fn before_model(&self, _: &mut Agent) -> ControlFlow<Outcome> {
        if self.used.fetch_add(1, Relaxed) < self.most {
            Continue(())
        } else {
            Break(Outcome::new(Status::MaxTurns, self.reason))
        }
    }
}

/// The same call, or short cycle of calls, with the same results.
pub struct RepeatLimit {
    most: u32,
    seen: Mutex<Repeats>,
}

#[derive(Default)]
struct Repeats {
    /// Newest first.
    recent: VecDeque<u64>,
    /// For each length of cycle, how many calls in a row have matched the one that far back.
    streaks: [u32; LONGEST_CYCLE],
    warned: bool,
}

impl Repeats {
    fn push(&mut self, call: u64) {
        for (back, streak) in self.streaks.iter_mut().enumerate() {
            *streak = if self.recent.get(back) == Some(&call) { *streak + 1 } else { 0 };
        }
        self.recent.push_front(call);
        self.recent.truncate(LONGEST_CYCLE);
        self.warned &= self.count() >= WARN_AT;
    }

    /// True once for each streak that is long enough.
    fn take_warning(&mut self) -> bool {
        self.count() >= WARN_AT && !mem::replace(&mut self.warned, true)
    }

    fn count(&self) -> u32 {
        self.streaks.iter().zip(1..).map(|(streak, length)| streak / length + 1).max().unwrap_or(0)
    }
}

impl RepeatLimit {
    pub fn new(most: u32) -> Self {
        Self { most, seen: Mutex::default() }
    }
}

#[async_trait]
impl Hook for RepeatLimit {
    fn begin_query(&self) {
        *self.seen.lock() = Repeats::default();
    }

    async fn answered(&self, call: &ToolUse, output: &ToolOutput) {
        let mut hasher = DefaultHasher::new();
        // A long output is led by the name of its own file, which differs each time.
        let ending = text::tail(&output.content, 20_000);
        (&call.name, call.input.to_string(), output.exit_code, ending).hash(&mut hasher);
        self.seen.lock().push(hasher.finish());
    }

    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        let count = self.seen.lock().count();
        if count >= self.most {
            let reason = format!("the same calls gave the same results {count} times in a row (GOALGATE_REPEAT_LIMIT)");
            return Break(Outcome::new(Status::Limit, reason));
        }
        if self.seen.lock().take_warning() {
            let warning = format!(
                "{REMINDER} [Going nowhere] The same calls gave the same results {count} times. \
                 Change approach, or say what stops you."
            );
            agent.note(warning);
        }
        Continue(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_count_by_whole_laps() {
        let count = |calls: &[u64]| {
            let mut repeats = Repeats::default();
            for call in calls {
                repeats.push(*call);
            }
            repeats.count()
        };
        assert_eq!([count(&[1, 1, 1]), count(&[9, 1, 2, 1, 2, 1]), count(&[1, 1, 1, 2])], [3, 2, 1]);
    }
}
