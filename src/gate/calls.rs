//! What a harness reports around each tool call, so that the user's edits can be told from the worker's.

use std::{mem, path::Path};

use super::{CommandRunning, Gate, GateError, Tracker};
use crate::goal::GoalState;

impl Gate {
    pub(super) fn tracker_of(&self, goal: &GoalState) -> Tracker {
        let mut state = self.state.lock();
        match &state.tracker {
            Some(tracker) if tracker.goal_id == goal.id => tracker.clone(),
            _ => state.tracker.insert(Tracker::open(self, goal)).clone(),
        }
    }

    fn active_tracker(&self) -> Option<Tracker> {
        self.active().map(|goal| self.tracker_of(&goal))
    }

    pub(super) async fn wait_for_round_0(&self, tracker: &Tracker) {
        if let Err(GateError::NoSnapshots(why)) = tracker.ready().await
            && !mem::replace(&mut self.state.lock().told_of_no_snapshots, true)
        {
            self.notice(format!(
                "This goal runs without snapshots ({why}): no /diff or /rewind. Checks and --protect still hold."
            ));
        }
    }

    /// Whether the active goal protects this path, given from the tree's root.
    pub(crate) fn protects(&self, path: &Path) -> Result<bool, GateError> {
        self.active_tracker().map_or(Ok(false), |tracker| tracker.protects(&self.root().join(path)))
    }

    /// Nothing may change the tree before round 0 is recorded.
    pub(crate) async fn before_change(&self) {
        if let Some(tracker) = self.active_tracker() {
            self.wait_for_round_0(&tracker).await;
            self.work.lock().has_begun = true;
        }
    }

    /// What has changed up to now is not this command's doing.
    pub(crate) async fn before_command(&self) -> CommandRunning {
        if let Some(tracker) = self.active_tracker() {
            // A failure here comes up again at the round, which then can't pass.
            let _ = tracker.compare_protected(|_| Ok(())).await;
        }
        self.before_change().await;
        self.work.command_running()
    }

    /// Looks as soon as a command has ended, so that a later edit of the user's isn't taken for its work.
    pub(crate) async fn after_commands(&self) {
        if let Some(tracker) = self.active_tracker() {
            tracker.compare_if_commands_ran().await;
        }
    }

    /// For a session that was killed with a call in flight: what has changed since is the worker's doing.
    pub(crate) async fn after_crash(&self) {
        if let Some(tracker) = self.active_tracker() {
            let _as_if_it_still_ran = self.work.command_running();
            let _ = tracker.compare_protected(|_| Ok(())).await;
        }
        self.after_commands().await;
    }

    /// The worker runs, or has run, this line in the project's own tree.
    pub(crate) fn note_run(&self, line: &str) {
        self.state.lock().candidates.note_run(line, self.root());
    }
}
