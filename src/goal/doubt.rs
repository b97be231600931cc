//! Reasons to distrust a round whose checks pass.

use serde::{Deserialize, Serialize};

/// A reason to think that a check passes though the work isn't done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Doubt {
    /// Which rule raised it.
    pub kind: DoubtKind,
    /// What was seen, as a clause.
    pub reason: String,
    /// The files that it is about.
    #[serde(default)]
    pub files: Vec<String>,
    /// The end of the output that shows it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

/// The rules that put a round in doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DoubtKind {
    /// The new code fails the tests, or the linter's settings, as they were.
    FailedReplay,
    /// Fewer tests pass than ran before, or the tally is gone or at odds with the exit code.
    Tally,
    /// Comments were added that silence the linter or type checker.
    Suppression,
    /// The fix may be in a file that a fresh checkout wouldn't have.
    Untracked,
    /// The tests as they were can't be had, so they couldn't be compared.
    Unproved,
}

impl Doubt {
    /// A doubt about these files.
    pub fn new(kind: DoubtKind, reason: impl Into<String>, files: Vec<String>) -> Self {
        Self { kind, reason: reason.into(), files, output: String::new() }
    }

    /// Whether it is the same matter, even if a count in its reason has changed.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.kind == other.kind && self.files == other.files
    }
}

/// The reasons, as one sentence.
pub(crate) fn reasons(doubts: &[Doubt]) -> String {
    doubts.iter().map(|doubt| doubt.reason.as_str()).collect::<Vec<_>>().join("; ")
}
