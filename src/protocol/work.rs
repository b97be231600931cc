//! Todos, tasks and plans, as a front end sees them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far a todo or task has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
#[allow(missing_docs, reason = "doc comments would go into every request, as part of a tool's schema")]
pub enum Stage {
    #[default]
    Pending,
    InProgress,
    Completed,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One item of the worker's own plan.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[allow(missing_docs, reason = "doc comments would go into every request, as part of a tool's schema")]
pub struct Todo {
    pub content: String,
    pub status: Stage,
}

/// A task of the project's graph.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskView {
    /// `task_` and 8 hex digits.
    pub id: String,
    /// Counts up as tasks are made.
    pub order: u64,
    /// What is to be done.
    pub subject: String,
    /// How far it has come.
    pub status: Stage,
    /// Who holds it, or completed it.
    pub owner: Option<String>,
    /// The tasks that must be completed first.
    pub blocked_by: Vec<String>,
    /// The worktree that it is bound to.
    pub worktree: Option<String>,
}

/// A teammate's plan that is waiting for review.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlanView {
    /// What a review must quote.
    pub request: String,
    /// Whose it is.
    pub teammate: String,
    /// The plan.
    pub text: String,
}
