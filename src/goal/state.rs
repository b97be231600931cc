//! A goal and how far it has come.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Goal, Part, Spender, Terms, condition, options::time_value, tally::is_default};
use crate::{model::Usage, text};

/// Rounds without any change, after which a goal is going nowhere.
const STALLED_AFTER: u32 = 3;

/// The payload of a `goal_status` event. It displays as the answer to `/goal`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GoalState {
    /// What must be true.
    pub condition: String,
    /// Serialised as the flags `active`, `met`, `failed` and `paused`.
    #[serde(flatten)]
    pub phase: Phase,
    /// The gate's last reason; empty before the first.
    pub reason: String,
    /// Evaluations since the goal was set or restored.
    pub iterations: u32,
    /// Seconds of work since the goal was set or restored.
    pub duration: f64,
    /// Tells this goal from another with the same condition.
    #[serde(default)]
    pub id: String,
    /// The worker's uncached input plus output, since the goal was set or restored.
    #[serde(default)]
    pub tokens: u64,
    /// Consecutive blocks in this query.
    #[serde(default)]
    pub blocks: u32,
    /// How many of those are allowed.
    #[serde(default)]
    pub block_cap: u32,
    /// Checks, protected files and budgets.
    #[serde(default)]
    pub terms: Terms,
    /// What counts against the budgets. Unlike the counters above, it survives a restart.
    #[serde(default)]
    pub spent: Spend,
    /// The evaluator's breakdown of the condition.
    #[serde(default)]
    pub parts: Vec<Part>,
    /// Consecutive rounds with the same check results, files and parts.
    #[serde(default)]
    pub same_rounds: u32,
    /// Whether it is paused over a doubt, which `/goal accept` would accept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaits_review: bool,
    /// How often it has been edited.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edits: u32,
}

/// Where a goal stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Flags", into = "Flags")]
pub enum Phase {
    /// Being worked on.
    #[default]
    Working,
    /// Still active, with its clock stopped: paused, at a limit, after an error, or just restored.
    Paused,
    /// Met.
    Achieved,
    /// Found impossible.
    Failed,
    /// Given up by the user.
    Cleared,
}

#[derive(Serialize, Deserialize)]
struct Flags {
    active: bool,
    met: bool,
    failed: bool,
    #[serde(default)]
    paused: bool,
}

impl From<Phase> for Flags {
    fn from(phase: Phase) -> Self {
        Self {
            active: phase.is_active(),
            met: phase == Phase::Achieved,
            failed: phase == Phase::Failed,
            paused: phase == Phase::Paused,
        }
    }
}

impl From<Flags> for Phase {
    fn from(flags: Flags) -> Self {
        match flags {
            Flags { active: true, paused: true, .. } => Self::Paused,
            Flags { active: true, .. } => Self::Working,
            Flags { met: true, .. } => Self::Achieved,
            Flags { failed: true, .. } => Self::Failed,
            Flags { .. } => Self::Cleared,
        }
    }
}

impl Phase {
    /// Whether the goal is still to be met.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Working | Self::Paused)
    }

    /// Such as `Goal active`.
    pub fn heading(self) -> &'static str {
        match self {
            Self::Working | Self::Paused => "Goal active",
            Self::Achieved => "Goal achieved",
            Self::Failed => "Goal failed",
            Self::Cleared => "Goal cleared",
        }
    }
}

/// What every model call for a goal has cost, and the time worked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    /// Uncached input plus output.
    pub tokens: u64,
    /// US dollars, for the calls to models with a known price.
    pub cost: Option<f64>,
    /// Seconds.
    pub seconds: f64,
}

/// A limit that was reached. The goal is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// Which limit.
    pub reason: String,
    /// The line that goes on, such as `/goal resume --tokens 1000`.
    pub remedy: String,
}

impl GoalState {
    /// Whether the last rounds have changed nothing.
    pub fn is_stalled(&self) -> bool {
        self.same_rounds >= STALLED_AFTER
    }

    /// Brings a copy of the state up to date with a `usage` event, since no `goal_status` event follows one.
    pub fn take_in(&mut self, spender: Spender, usage: &Usage, total: Spend) {
        self.duration += total.seconds - self.spent.seconds;
        self.spent = total;
        if spender == Spender::Worker {
            self.tokens = self.tokens.saturating_add(usage.spent());
        }
    }

    /// The first budget that is spent.
    pub fn spent_budget(&self) -> Option<Limit> {
        let Spend { tokens, cost, seconds } = self.spent;
        let limit = |what: String, option: String| Limit {
            reason: format!("goal remains active, but its {what}"),
            remedy: format!("/goal resume {option}"),
        };
        if let Some(budget) = self.terms.tokens
            && tokens >= budget
        {
            let what = format!("token budget is spent ({tokens} of {budget})");
            Some(limit(what, format!("--tokens {}", tokens.saturating_add(budget))))
        } else if let Some((cost, budget)) = cost.zip(self.terms.cost)
            && cost >= budget
        {
            let what = format!("cost budget is spent (${cost:.2} of ${budget:.2})");
            Some(limit(what, format!("--cost {:.2}", cost + budget.max(0.01))))
        } else if let Some(budget) = self.terms.seconds
            && seconds >= budget
        {
            let what = format!("time budget is spent ({})", text::duration(text::seconds(budget)));
            Some(limit(what, format!("--time {}", time_value((seconds + budget.max(1.0)).round()))))
        } else {
            None
        }
    }

    /// Tells this goal from another, and from itself before an edit.
    pub fn edition(&self) -> (String, u32) {
        (self.id.clone(), self.edits)
    }

    /// The line that would set this goal anew.
    pub fn command_line(&self) -> String {
        format!("/goal {}", self.arguments(&self.terms.found))
    }

    /// The line that would edit it into what it is, with the checks that were found.
    pub fn edit_line(&self) -> String {
        format!("/goal edit {}", self.arguments(&[]))
    }

    /// The same condition, with these terms added.
    pub(crate) fn with(self, added: Terms) -> Goal {
        let mut terms = self.terms;
        terms.protect.extend(added.protect.clone());
        terms.amend(added);
        Goal { condition: self.condition, terms }
    }

    fn arguments(&self, left_out: &[String]) -> String {
        let mut terms = self.terms.clone();
        terms.checks.retain(|check| !self.condition.contains(&format!("`{check}`")) && !left_out.contains(check));
        terms.repeat.take_if(|times| condition::stated_streak(&self.condition) == Some(*times));
        let is_misread = self.condition.starts_with('-') || self.condition.to_lowercase().starts_with("edit ");
        format!("{terms}{}{}", if is_misread { "-- " } else { "" }, self.condition)
    }

    /// Working time since the goal was set or restored.
    pub fn elapsed(&self) -> Duration {
        text::seconds(self.duration)
    }
}

impl fmt::Display for GoalState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.phase.heading(), self.condition)?;
        let reason = text::one_line(&self.reason);
        match self.phase {
            Phase::Working | Phase::Paused => write!(
                f,
                "\nElapsed: {}\nEvaluations: {}\nTokens: {}\nLast reason: {}",
                text::duration(self.elapsed()),
                self.iterations,
                self.tokens,
                if reason.is_empty() { "none yet" } else { &reason },
            ),
            Phase::Achieved | Phase::Failed => write!(f, "\nReason: {reason}"),
            Phase::Cleared => Ok(()),
        }
    }
}
