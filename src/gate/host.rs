//! What the gate tells, and asks of, the program that uses it.

use async_trait::async_trait;

use crate::{
    goal::{Attempt, CheckResult, Diffstat, GoalState, Round, Spent, Tally},
    shell::{Risk, Script, classify},
};

/// The program that uses the gate. `()` hears nothing, and has nobody to ask.
#[async_trait]
pub trait Host: Send + Sync {
    /// Hears what the gate is doing. It must not wait.
    fn hear(&self, _news: News) {}

    /// Whether a command may be run as a check. The default is goalgate's built-in list.
    fn rule_on(&self, command: &str) -> Permit {
        match classify(&Script::parse(command), &std::env::home_dir().unwrap_or_default()) {
            Risk::None => Permit::Allow,
            Risk::Ask(why) => Permit::Ask(why.into()),
            Risk::Deny(pattern) => Permit::Deny(format!("It is on the deny list: {pattern}")),
        }
    }

    /// Asks a person whether a command from the condition may become a check. The error says why not.
    async fn approve(&self, _command: &str, why: &str) -> Result<(), String> {
        Err(format!("There is nobody to ask, and {why}."))
    }
}

impl Host for () {}

/// A ruling on a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Permit {
    /// It may run.
    Allow,
    /// A person must agree, for this reason.
    Ask(String),
    /// It may never run, for this reason.
    Deny(String),
}

/// Something that the gate has done, or is about to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum News {
    /// The goal's state changed.
    Goal(GoalState),
    /// The checks are about to run before any work.
    TakingBaseline,
    /// One of them ended.
    Baseline(CheckResult),
    /// The worker ran a check itself.
    Tally {
        /// The check.
        check: String,
        /// What its runner reported.
        tally: Tally,
    },
    /// The tree is about to be switched, and a check run with its exam as it was.
    Replaying {
        /// The files that are put back for it.
        changed: Vec<String>,
    },
    /// The goal has no check, and the worker has just turned this command from failing to passing.
    Suggestion(String),
    /// How the files differ from round 0.
    Diffstat(Diffstat),
    /// The checks are about to run.
    Checking,
    /// A check ended.
    Checked(CheckResult),
    /// A goal's number is about to be measured. The tree may be switched for that.
    Measuring,
    /// The baseline, or a round, has its score.
    Score(Attempt),
    /// The evaluator is about to be asked.
    Evaluating,
    /// One of the evaluator's model calls was counted.
    Spent(Spent),
    /// A round was decided.
    Round(Round),
    /// Something that the user should know.
    Notice(String),
}
