//! A file that differs between two rounds.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How a file differs from an earlier round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content or mode differs.
    Changed,
    /// It is gone.
    Deleted,
}

/// A file that differs from an earlier round.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the working folder.
    pub path: String,
    /// How it differs.
    pub kind: ChangeKind,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.kind {
            ChangeKind::Added => "added",
            ChangeKind::Changed => "changed",
            ChangeKind::Deleted => "deleted",
        };
        write!(f, "{verb} {}", self.path)
    }
}

/// How many lines a change adds and removes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diffstat {
    /// The first of the files, each with its own lines added and removed.
    pub files: Vec<(Change, u64, u64)>,
    /// How many files differ in all.
    pub file_count: usize,
    /// Lines added in all.
    pub added: u64,
    /// Lines removed in all.
    pub removed: u64,
}

impl fmt::Display for Diffstat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} changed, +{} −{}", crate::text::count(self.file_count, "file"), self.added, self.removed)
    }
}
