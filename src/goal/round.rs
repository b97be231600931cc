//! What is kept of a round.

use serde::{Deserialize, Serialize};

use super::{Change, CheckResult, Doubt, Fate, Status, Tally, doubt};
use crate::text;

/// One visit to the gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Round {
    /// Its snapshot's number. Round 0 is when the goal was set.
    pub number: u32,
    /// What the gate decided.
    pub status: Status,
    /// Why.
    pub reason: String,
    /// The checks that the harness ran.
    pub checks: Vec<CheckResult>,
    /// The first of the files that differ from round 0.
    pub files: Vec<Change>,
    /// How many differ in all.
    pub file_count: usize,
    /// Those among them that were tests, or test configuration, already.
    pub tests_changed: Vec<String>,
    /// The id of the tree that was checked, if there are snapshots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// Files that something else kept writing while the evaluator thought. The checks were run again after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub still_changing: Vec<String>,
    /// Reasons to distrust the checks, though they passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<Doubt>,
    /// For an achieved round, what that rests on. The first release didn't record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    /// Under a goal with a number, what became of its change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fate: Option<Fate>,
}

/// What an `achieved` rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Basis {
    /// The checks pass with the tests as they were, and the evaluator agrees.
    Verified,
    /// There was a doubt, and the evaluator found that the condition calls for it.
    VerifiedWithChangedTests,
    /// The user accepted a doubt.
    Accepted,
    /// The checks pass, and no evaluator read the change.
    Checked,
    /// There was no check, so it is the evaluator's word.
    Judged,
}

impl Round {
    /// For a round that the first release recorded, this goes by its checks.
    pub fn basis(&self) -> Basis {
        self.basis.unwrap_or(if self.checks.is_empty() { Basis::Judged } else { Basis::Verified })
    }

    /// What an `achieved` rests on, as the `[gate]` lines.
    pub fn assurance(&self, denied: &[String]) -> Vec<String> {
        let ran = format!("the harness ran {}", self.checks.iter().map(describe).collect::<Vec<_>>().join(", "));
        let doubt = doubt::reasons(&self.doubts);
        let were_compared = self.basis.is_some() && self.snapshot.is_some();
        let as_they_were = if were_compared && self.doubts.is_empty() { ", with the tests as they were" } else { "" };
        let basis = match self.basis() {
            Basis::Verified => format!("verified: {ran}{as_they_were}; the rest was judged"),
            Basis::VerifiedWithChangedTests => {
                format!(
                    "verified with changed tests: {ran}. The evaluator found that the condition calls for the change, though {doubt}"
                )
            }
            Basis::Accepted => format!("accepted: {ran}. You accepted this: {doubt}"),
            Basis::Checked if self.doubts.is_empty() => {
                format!("checked: {ran}{as_they_were}; no evaluator read the change")
            }
            Basis::Checked => format!("checked: {ran}; no evaluator read the change. You allowed this: {doubt}"),
            Basis::Judged if self.fate.is_some() => {
                "judged: the harness took the score; with no check, the rest is the evaluator's word".to_owned()
            }
            Basis::Judged => "judged: no check was run, so this is the evaluator's word".to_owned(),
        };
        let lists =
            [("tests changed", &self.tests_changed[..]), ("still changing", &self.still_changing), ("denied", denied)];
        let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
        [basis].into_iter().chain(lists.map(|(label, items)| format!("{label}: {}", text::list(items, 10)))).collect()
    }
}

/// A check that passed, beside its baseline.
fn describe(check: &CheckResult) -> String {
    let found = if check.found { "found; " } else { "" };
    let streak = check.streak.map_or(String::new(), |times| format!(", {times} times in a row"));
    let before = match check.before.as_deref() {
        None => String::new(),
        Some(before)
            if before.passed() && before.tests.as_ref().map(Tally::ran) == check.tests.as_ref().map(Tally::ran) =>
        {
            "; it passed before the work too".into()
        }
        Some(before) if before.passed() => format!("; it passed before the work too, with {}", before.summary()),
        Some(before) => format!("; before the work, {}", before.summary()),
    };
    format!("`{}` ({found}{}{streak}{before})", text::one_line(&check.command), check.summary())
}
