//! What is kept of a round.

use serde::{Deserialize, Serialize};

use super::{Change, CheckResult, Status};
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
}

impl Round {
    /// What an `achieved` rests on.
    pub fn assurance(&self, denied: &[String]) -> Vec<String> {
        let commands: Vec<_> =
            self.checks.iter().map(|check| format!("`{}`", text::one_line(&check.command))).collect();
        let basis = if commands.is_empty() {
            "judged: no check was run, so this is the evaluator's word".to_owned()
        } else {
            format!("verified: the harness ran {} (exit 0); the rest was judged", commands.join(", "))
        };
        let mut notes = vec![basis];
        for (label, items) in
            [("tests changed", &self.tests_changed[..]), ("still changing", &self.still_changing), ("denied", denied)]
        {
            if !items.is_empty() {
                notes.push(format!("{label}: {}", text::list(items, 10)));
            }
        }
        notes
    }
}
