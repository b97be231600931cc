//! Setting a gate up, and what it must be given to go on in another process.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::{Attribution, CandidateChecks, Checkpoints, Gate, Host, State, Work, WorkLog, made::MADE_FILE};
use crate::{
    config::{ConfigError, Settings},
    disk,
    exec::{Executor, SandboxOptions},
    goal::{GoalController, GoalState},
    model::catalog::Prices,
    workspace::Project,
};

/// What [`Gate::save`] returns. The snapshots and the protected files' digests are on disk already.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedGate {
    pub(crate) goal: Option<GoalState>,
    pub(crate) work: Work,
}

/// Makes a [`Gate`].
pub struct GateBuilder<'a> {
    settings: &'a Settings,
    controller: GoalController,
    host: Arc<dyn Host>,
    attribution: Attribution,
    executor: Option<Arc<Executor>>,
    goals: Option<PathBuf>,
    work: WorkLog,
    saved: SavedGate,
}

impl<'a> GateBuilder<'a> {
    pub(super) fn new(settings: &'a Settings, controller: GoalController) -> Self {
        Self {
            settings,
            controller: controller.with_prices(Prices(settings.file.prices.clone())),
            host: Arc::new(()),
            attribution: Attribution::AllWorker,
            executor: None,
            goals: None,
            work: WorkLog::default(),
            saved: SavedGate::default(),
        }
    }

    /// Who hears the gate's news and rules on its checks.
    pub fn host(self, host: Arc<dyn Host>) -> Self {
        Self { host, ..self }
    }

    /// Whose doing a change to a protected file is. By default it is always the worker's.
    pub fn attribution(self, attribution: Attribution) -> Self {
        Self { attribution, ..self }
    }

    /// What runs the checks. By default they run in goalgate's sandbox.
    pub fn executor(self, executor: Arc<Executor>) -> Self {
        Self { executor: Some(executor), ..self }
    }

    /// Goes on from a saved gate. A goal that was active comes back paused.
    pub fn restore(self, saved: SavedGate) -> Self {
        Self { saved, ..self }
    }

    /// For a session, whose tools are made before its gate and whose goals are kept beside its log.
    pub(crate) fn in_session(self, work: WorkLog, goals: PathBuf) -> Self {
        Self { work, goals: Some(goals), ..self }
    }

    /// The gate. Nothing is read or written until a goal is set.
    pub fn build(self) -> Result<Gate, ConfigError> {
        let Self { settings, controller, host, attribution, executor, goals, work, saved } = self;
        let executor = match executor {
            Some(executor) => executor,
            None => Arc::new(Executor::new(settings, SandboxOptions::default())?),
        };
        let project = Project::of(settings);
        let mut state = State::default();
        controller.restore(saved.goal);
        if let Some(goal) = controller.changes_since(&mut state.published).filter(|goal| goal.phase.is_active()) {
            state.candidates = CandidateChecks::new(&goal.condition, &goal.terms, project.tree().root());
            for line in saved.work.commands.lines() {
                state.candidates.note_run(line, project.tree().root());
            }
        }
        *work.lock() = saved.work;
        let goals = goals.unwrap_or_else(|| project.data("goals"));
        if let Some(made) =
            disk::read_optional(&goals.join(MADE_FILE)).ok().flatten().and_then(|json| serde_json::from_str(&json).ok())
        {
            *work.making() = made;
        }
        let checkpoints = Checkpoints::new(project.clone(), goals.clone());
        Ok(Gate {
            checkpoints,
            controller,
            project,
            goals,
            executor,
            host,
            attribution,
            work,
            baseline_skipped: Notify::new(),
            state: Mutex::new(state),
        })
    }
}
