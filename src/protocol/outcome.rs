//! How a run ends.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::goal::{Limit, Status};

/// The end of a run, or of a command given while idle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// How it ended.
    pub status: Status,
    /// Why; empty if there is nothing to say.
    pub reason: String,
    /// The worker's last text.
    #[serde(default)]
    pub text: String,
    /// What the ending rests on, or how to go on: the `[gate]` lines.
    #[serde(default)]
    pub notes: Vec<String>,
}

impl Outcome {
    /// An outcome with no text or notes.
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), text: String::new(), notes: Vec::new() }
    }

    pub(crate) fn done() -> Self {
        Self::new(Status::Allow, "")
    }

    pub(crate) fn refused(reason: impl Into<String>) -> Self {
        Self::new(Status::Refused, reason)
    }

    pub(crate) fn error(reason: impl fmt::Display) -> Self {
        Self::new(Status::Error, reason.to_string())
    }
}

impl From<Limit> for Outcome {
    fn from(Limit { reason, remedy }: Limit) -> Self {
        let notes = if remedy.is_empty() { Vec::new() } else { vec![format!("to go on: {remedy}")] };
        Self { notes, ..Self::new(Status::Limit, reason) }
    }
}
