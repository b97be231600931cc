//! Joins the goal controller to the loop: a `Stop` hook that gathers the facts itself.

mod authorship;
mod checks;
mod guard;
mod rewind;
mod round;
mod watch;

use std::{
    fmt::Write,
    mem,
    ops::ControlFlow::{self, Continue},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use authorship::Authorship;
use checks::CandidateChecks;
pub use guard::Guard;
use parking_lot::Mutex;
use watch::{Start, Watch};

use crate::{
    agent::{Agent, Events, Hook, Stop, Stopping},
    config::Settings,
    goal::{Decision, Goal, GoalController, GoalState, Phase, Terms, Turn},
    permission::{Permissions, Ruling},
    protocol::{Event, Outcome, Status},
    tools::BashTool,
    workspace::ProtectedSet,
};

pub struct Gate {
    pub controller: Arc<GoalController>,
    events: Events,
    permissions: Arc<Permissions>,
    commands: BashTool,
    folder: PathBuf,
    /// goalgate's own folders, which a snapshot never takes in.
    private: Vec<PathBuf>,
    watch: Mutex<Option<Watch>>,
    pending: Mutex<CandidateChecks>,
    /// The controller's revision when its state was last emitted.
    published: Mutex<u64>,
    authorship: Authorship,
    told_of_no_snapshots: AtomicBool,
}

/// A goal that has been looked over, and can be set without fail.
pub struct ValidatedGoal(Goal, CandidateChecks);

impl Gate {
    /// A gate with the goal that the session's log left, if any.
    pub fn new(
        controller: Arc<GoalController>,
        events: Events,
        permissions: Arc<Permissions>,
        commands: BashTool,
        settings: &Settings,
    ) -> Self {
        let mut published = 0;
        let mut pending = CandidateChecks::default();
        let mut summary = events.summary();
        controller.restore(summary.goal.take());
        summary.goal = controller.changes_since(&mut published);
        if let Some(goal) = summary.active_goal() {
            pending = CandidateChecks::new(&goal.condition, &goal.terms);
            for line in summary.progress.commands.lines() {
                pending.note_run(line, &settings.folder);
            }
        }
        drop(summary);
        let private =
            [&settings.dirs.data, &settings.dirs.config].map(|own| own.canonicalize().unwrap_or(own.clone())).into();
        Self {
            controller,
            authorship: Authorship::new(commands.jobs.clone()),
            events,
            permissions,
            commands,
            folder: settings.folder.clone(),
            private,
            watch: Mutex::default(),
            pending: pending.into(),
            published: published.into(),
            told_of_no_snapshots: false.into(),
        }
    }

    /// Emits `goal_status` if the state has changed.
    pub async fn publish(&self) {
        let mut seen = *self.published.lock();
        if let Some(goal) = self.controller.changes_since(&mut seen) {
            self.events.emit_and(Event::GoalStatus(goal), |_| *self.published.lock() = seen).await;
        }
    }

    pub fn vet(&self, mut goal: Goal) -> Result<ValidatedGoal, String> {
        ProtectedSet::validate(&self.folder, &goal.terms.protect)?;
        let mut pending = CandidateChecks::new(&goal.condition, &goal.terms);
        // Those that need a question wait until the run has started.
        let unasked =
            |command: &str| matches!(self.permissions.rule_on_command(command), Ruling::Allow | Ruling::Deny(_));
        let checks = pending.take_ready(&self.folder, unasked);
        goal.terms.amend(Terms { checks, ..Terms::default() });
        self.refuse_denied(&goal.terms.checks)?;
        Ok(ValidatedGoal(goal, pending))
    }

    /// Sets the goal, and returns the worker's task.
    pub async fn set(&self, ValidatedGoal(goal, pending): ValidatedGoal) -> String {
        let stray = goal.stray_option();
        let goal = self.controller.set_goal(goal);
        *self.pending.lock() = pending;
        self.told_of_no_snapshots.store(false, Relaxed);
        self.publish().await;
        self.watch_for(&goal);
        for check in &goal.terms.checks {
            if let Err(missing) = self.find_program(check) {
                self.events.emit(Event::notice(format!("Check `{check}`: {missing}."))).await;
            }
        }
        if let Some(option) = stray {
            let text = format!("{option} is being read as part of the condition: options go before it.");
            self.events.emit(Event::notice(text)).await;
        }
        briefing(&goal)
    }

    fn watch_for(&self, goal: &GoalState) -> Watch {
        let mut current = self.watch.lock();
        if let Some(watch) = current.as_ref().filter(|watch| watch.goal_id == goal.id) {
            return watch.clone();
        }
        let is_fresh = goal.phase.is_active() && self.events.summary().progress.is_untouched();
        let start = if is_fresh { Start::Fresh } else { Start::Underway };
        let globs = &goal.terms.protect;
        let protected = if globs.is_empty() { None } else { ProtectedSet::new(&self.folder, globs).ok() };
        let folder = self.commands.session.goal(&goal.id);
        current.insert(Watch::open(&goal.id, &self.folder, folder, self.private.clone(), protected, start)).clone()
    }

    fn active_watch(&self) -> Option<Watch> {
        self.controller.active().map(|goal| self.watch_for(&goal))
    }

    async fn report_missing_snapshots(&self, watch: &Watch) {
        if let Err(why) = watch.ready().await
            && !self.told_of_no_snapshots.swap(true, Relaxed)
        {
            let text = format!(
                "This goal runs without snapshots ({why}): no /diff or /rewind. Checks and --protect still hold."
            );
            self.events.emit(Event::notice(text)).await;
        }
    }

    /// For a session that was killed with a call in flight: what has changed since is the worker's doing.
    pub async fn account_for_crash(&self) {
        drop(self.authorship.command_running());
        self.account_for_commands().await;
    }

    /// Looks as soon as a command has ended, so that a later edit of the user's isn't taken for its work.
    async fn account_for_commands(&self) {
        if self.authorship.command_ended()
            && let Some(watch) = self.active_watch()
        {
            self.compare_protected(&watch).await;
        }
    }

    /// A failure here comes up again at the gate, which then refuses to open.
    async fn compare_protected(&self, watch: &Watch) {
        let author = self.authorship.take();
        let _ = watch.with_protected(move |protected| protected.compare(author)).await;
    }
}

fn briefing(goal: &GoalState) -> String {
    let mut text = format!("{}\n\n[Goal] Work until the above holds.", goal.condition);
    for check in &goal.terms.checks {
        let _ = write!(text, "\nWhen you stop, the harness will run this, and it must exit 0: {check}");
    }
    if !goal.terms.protect.is_empty() {
        let _ = write!(text, "\nThese files must end as they began: {}", goal.terms.protect.join(" "));
    }
    text
}

#[async_trait]
impl Hook for Gate {
    async fn user_prompt_submit(&self, _: &mut String) -> Result<(), String> {
        let was_paused = self.controller.active().is_some_and(|goal| goal.phase == Phase::Paused);
        self.controller.begin_query();
        self.publish().await;
        if was_paused && let Some(watch) = self.active_watch() {
            self.compare_protected(&watch).await;
            let _ = watch.with_protected(|protected| protected.accept_users_changes()).await;
        }
        Ok(())
    }

    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        if self.controller.active().is_some() {
            self.adopt_checks(agent).await;
        }
        Continue(())
    }

    async fn stop(&self, stopping: &mut Stopping<'_>) {
        match (&stopping.decision, self.controller.active()) {
            // Another hook's block counts toward the same cap.
            (Stop::Block(_), _) => {
                if let Err(limit) = self.controller.count_block() {
                    stopping.decision = Stop::End(limit.into());
                }
            }
            (Stop::End(outcome), _) if outcome.status != Status::Allow => {}
            (_, None) => {}
            (_, Some(_)) if stopping.background => {
                if self.controller.evaluate_after_turn(Turn::BackgroundWork).await == Decision::Defer {
                    stopping.decision = Stop::Wait;
                }
            }
            (_, Some(goal)) => {
                let round = self.hold_round(&goal, &self.watch_for(&goal), stopping.messages).await;
                stopping.decision = round.unwrap_or_else(Stop::End);
            }
        }
    }

    async fn ended(&self, outcome: &mut Outcome) {
        if self.controller.pause().is_some() {
            if outcome.status == Status::MaxTurns {
                outcome.reason += "; the goal remains active";
            }
            if matches!(outcome.status, Status::Limit | Status::MaxTurns) && outcome.notes.is_empty() {
                outcome.notes.push("to go on: /goal resume".into());
            }
        }
        self.publish().await;
        self.account_for_commands().await;
        // An ending that isn't on disk mustn't pass for a clean one.
        if let Some(failure) = self.events.log().failure() {
            *outcome = Outcome { text: mem::take(&mut outcome.text), ..Outcome::error(failure) };
        }
    }

    fn pinned(&self) -> Option<String> {
        self.controller.active().map(|goal| format!("The active goal:\n{}", briefing(&goal)))
    }
}
