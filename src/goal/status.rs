//! How rounds and runs end.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The gate's decisions, and the other ways in which a run can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// There was no goal to meet.
    Allow,
    /// The goal is met.
    Achieved,
    /// The goal can't be met.
    Failed,
    /// The goal isn't met, so the worker is sent back. Only `goalgate verify`, which has none, ends this way.
    Block,
    /// A cap or budget was reached.
    Limit,
    /// `MAX_TURNS` was reached.
    MaxTurns,
    /// The goal is kept, and waits for the user.
    Paused,
    /// A model couldn't be reached or read, or something else broke.
    Error,
    /// The user stopped the run.
    Interrupted,
    /// The command couldn't be taken.
    Refused,
}

impl Status {
    /// What a one-shot run exits with. Only a run with nothing left undone gives 0.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Allow | Self::Achieved => 0,
            Self::Error => 1,
            Self::Refused => 2,
            Self::Failed => 3,
            Self::Block | Self::Limit | Self::MaxTurns | Self::Paused => 4,
            Self::Interrupted => 130,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
