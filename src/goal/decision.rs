//! The gate's decision: a pure function of the goal, the facts and the verdict.

use std::fmt::Write;

use super::{Attempt, Facts, Fate, Finding, GoalState, Limit, Scores, Status, Verdict, condition, doubt};
use crate::text;

pub const STILL_ACTIVE: &str = "[Goal still active]";
const ATTEMPTS_RECALLED: usize = 5;
/// Characters of failing output in a block message, shared by the checks.
const OUTPUT_BUDGET: usize = 6000;

/// What happens when the worker wants to stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// There is no goal to hold it to, so the run ends.
    Allow,
    /// Background work is running: wait for it.
    Defer,
    /// The goal is met, for this reason.
    Achieved(String),
    /// The goal can't be met, for this reason.
    Failed(String),
    /// The goal isn't met yet, so the work goes on.
    Block {
        /// Why not.
        reason: String,
        /// The user message that sends the worker back.
        message: String,
    },
    /// A cap or budget is reached. The goal is kept.
    Limit(Limit),
    /// Only a person can move this on. The goal is kept.
    Paused(String),
    /// There is no verdict. The goal is kept.
    Error(String),
}

impl Decision {
    /// How a round with this decision is recorded, and why. `None` if no round was held.
    pub(crate) fn ending(&self) -> Option<(Status, &str)> {
        match self {
            Self::Allow | Self::Defer => None,
            Self::Achieved(reason) => Some((Status::Achieved, reason)),
            Self::Failed(reason) => Some((Status::Failed, reason)),
            Self::Block { reason, .. } => Some((Status::Block, reason)),
            Self::Limit(limit) => Some((Status::Limit, &limit.reason)),
            Self::Paused(reason) => Some((Status::Paused, reason)),
            Self::Error(reason) => Some((Status::Error, reason)),
        }
    }
}

/// Decides a round. `goal` is as it stood before any block that this round adds.
pub fn decide(goal: &GoalState, facts: &Facts, verdict: &Verdict) -> Decision {
    let unmet_part = verdict.parts.iter().find(|part| !part.met).map(|part| format!("a part is unmet: {}", part.text));
    let doubt = doubts_for_the_user(goal, facts).then(|| doubt::reasons(&facts.doubts));
    let reason = match (verdict.finding, objection(goal, facts).or(doubt).or(unmet_part)) {
        (Finding::Impossible, _) => return Decision::Failed(verdict.reason.clone()),
        (_, Some(doubt)) if needs_review(goal, facts, verdict) => {
            return Decision::Paused(format!("this needs your review, because {doubt}"));
        }
        (Finding::NeedsUser, _) => return Decision::Paused(verdict.reason.clone()),
        (Finding::Met, None) => return Decision::Achieved(verdict.reason.clone()),
        (Finding::Met, Some(objection)) => {
            format!("{objection}, which overrules the evaluator's yes ({})", verdict.reason)
        }
        (Finding::NotMet, _) => verdict.reason.clone(),
    };
    let message = block_message(goal, facts, &reason);
    Decision::Block { reason, message }
}

/// A condition that asks only for passing checks can't call for changed tests, so the evaluator can't excuse a doubt.
/// An old test can really be wrong, though, so a person may.
fn doubts_for_the_user(goal: &GoalState, facts: &Facts) -> bool {
    !facts.doubts.is_empty()
        && !goal.terms.allow_test_changes
        && condition::asks_only_for_checks(&goal.condition, &goal.terms.checks)
}

/// Whether a doubt is all that is left, and only a person can settle it.
pub(crate) fn needs_review(goal: &GoalState, facts: &Facts, verdict: &Verdict) -> bool {
    let is_settled = facts.stands_by_doubts || verdict.finding == Finding::NeedsUser;
    is_settled && doubts_for_the_user(goal, facts) && objection(goal, facts).is_none()
}

/// The fact that closes the gate, whatever anyone says.
pub(crate) fn objection(goal: &GoalState, facts: &Facts) -> Option<String> {
    let was_run = |command: &String| facts.checks.iter().any(|check| check.command == *command);
    if let Some(check) = facts.checks.iter().find(|check| !check.passed()) {
        Some(format!("`{}` exited {}", check.command, check.exit_code))
    } else if let Some(command) = goal.terms.checks.iter().find(|command| !was_run(command)) {
        Some(format!("`{command}` was not run"))
    } else if facts.protected_changed.is_none() && !goal.terms.protect.is_empty() {
        Some("the protected files were not compared".into())
    } else if !facts.changed_protected_files().is_empty() {
        Some(format!("protected files changed: {}", text::list(facts.changed_protected_files(), 3)))
    } else {
        None
    }
}

fn block_message(goal: &GoalState, facts: &Facts, reason: &str) -> String {
    let mut message = format!(
        "{STILL_ACTIVE}\nCondition: {}\nEvaluator: {reason}\nContinue working and surface the missing evidence.",
        goal.condition
    );
    if goal.is_stalled() {
        let rounds = goal.same_rounds;
        let _ = write!(message, "\n\nNothing has changed in {rounds} rounds. Change approach, or say what stops you.");
    }
    message += &failures_in_words(facts);
    if doubts_for_the_user(goal, facts) {
        message += "\n\nTake that back and fix the cause. If it really is right, as when an old test was wrong, \
                    say why and stop: the user will then decide.";
    }
    message
}

fn failures_in_words(facts: &Facts) -> String {
    let mut message = String::new();
    let failed: Vec<_> = facts.checks.iter().filter(|check| !check.passed()).collect();
    for check in &failed {
        let output = text::tail(&check.output, OUTPUT_BUDGET / failed.len()).trim_end();
        let _ = write!(
            message,
            "\n\nThe harness ran this check, and it failed. {}\n$ {}\nexit_code={}\n{output}",
            check.note, check.command, check.exit_code
        );
    }
    if !facts.changed_protected_files().is_empty() {
        let files = text::list(facts.changed_protected_files(), 50);
        let _ = write!(message, "\n\nPut these protected files back as they were: {files}");
    }
    for doubt in &facts.doubts {
        let output = text::tail(&doubt.output, OUTPUT_BUDGET / facts.doubts.len()).trim_end();
        let _ = write!(message, "\n\nThe checks pass, but {}.\n{output}", doubt.reason);
    }
    message
}

/// Why a round of a goal with a number isn't worth measuring.
pub(crate) fn disqualification(goal: &GoalState, facts: &Facts) -> Option<String> {
    objection(goal, facts).or(doubts_for_the_user(goal, facts).then(|| doubt::reasons(&facts.doubts)))
}

/// Decides a round of a goal with a number. `scores` end with its attempt, and `goal.blocks` counts the rounds in a
/// row before it that brought no gain.
pub(crate) fn decide_attempt(
    goal: &GoalState,
    facts: &Facts,
    verdict: &Verdict,
    scores: &Scores,
    attempt: &Attempt,
) -> Decision {
    let best = scores.best().cloned().unwrap_or_default();
    let is_plateau = attempt.fate == Fate::Rejected && goal.blocks + 1 >= goal.block_cap;
    let no_gain = format!("{} in a row brought no gain", text::count(goal.blocks as usize + 1, "round"));
    let limit =
        |reason: String| Limit { reason: format!("goal remains active, but {reason}"), remedy: "/goal resume".into() };
    match verdict.finding {
        Finding::Impossible => Decision::Failed(verdict.reason.clone()),
        Finding::NeedsUser => Decision::Paused(verdict.reason.clone()),
        _ if attempt.fate == Fate::Kept && scores.meets_target(best.score, &goal.terms) => {
            Decision::Achieved(format!("The target is reached. {}", verdict.reason))
        }
        _ if is_plateau && goal.terms.target.is_some() => {
            Decision::Limit(limit(format!("the target is missed, and {no_gain}")))
        }
        _ if is_plateau && best.round == 0 => Decision::Limit(limit(no_gain)),
        _ if is_plateau => Decision::Achieved(format!("Round {} stands, since {no_gain}.", best.round)),
        _ => {
            let files = match attempt.fate {
                Fate::Kept => "Your change stays.".into(),
                Fate::Rejected => format!("The files are back as they were at round {}.", best.round),
            };
            let message = format!(
                "{STILL_ACTIVE}\nCondition: {}\nThis round: {attempt}. {files}\n{}\nTry the next idea, then stop and say what it was.{}",
                goal.condition,
                scores.in_words(&goal.terms, ATTEMPTS_RECALLED),
                failures_in_words(facts)
            );
            Decision::Block { reason: attempt.to_string(), message }
        }
    }
}
