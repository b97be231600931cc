//! Showing what a goal has changed, and putting the files back.

use std::io;

use super::{Gate, GateError, tracker::Tracker};
use crate::{
    goal::Change,
    workspace::{Purpose, SnapshotId, Snapshots, Switch},
};

const DIFF_BYTES: u64 = 2 << 20;

/// A rewind whose intent is on disk. If it is never finished, the next [`Gate::recover`] finishes it.
pub struct Rewind {
    /// The round that holds the files as they were before it.
    pub undo: u32,
    round: u32,
    switch: Switch,
    tracker: Tracker,
}

fn require(snapshots: &Snapshots, round: u32) -> Result<SnapshotId, GateError> {
    let newest = snapshots.newest();
    if round > newest || !snapshots.has(round) {
        return Err(GateError::NoSuchRound { round, newest });
    }
    Ok(snapshots.round(round)?)
}

impl Gate {
    fn last_tracker(&self) -> Result<Tracker, GateError> {
        Ok(self.tracker_of(&self.goal().ok_or(GateError::NoGoal)?))
    }

    /// One round's own change, or all that has changed since round 0, as a unified diff.
    pub async fn diff(&self, round: Option<u32>) -> Result<String, GateError> {
        let tracker = self.last_tracker()?;
        let patch = tracker.with(move |files| {
            let snapshots = files.snapshots()?;
            let (from, to) = match round.filter(|&round| round > 0) {
                Some(round) => {
                    let to = require(snapshots, round)?;
                    (require(snapshots, round - 1)?, to)
                }
                None => (snapshots.round(0)?, snapshots.take()?),
            };
            Ok(snapshots.store.patch(&from, &to, DIFF_BYTES)?)
        });
        Ok(self.executor.secrets.mask(&patch.await?).into_owned())
    }

    /// What a rewind to this round would do to the files.
    pub async fn preview_rewind(&self, round: u32) -> Result<Vec<Change>, GateError> {
        let preview = move |snapshots: &mut Snapshots| {
            let target = require(snapshots, round)?;
            let now = snapshots.take()?;
            Ok(snapshots.store.changes(&now, &target)?)
        };
        self.last_tracker()?.with(move |files| preview(files.snapshots()?)).await
    }

    /// Keeps the files as they are now, and writes down the intent to put them back as they were at `round`.
    pub async fn begin_rewind(&self, round: u32) -> Result<Rewind, GateError> {
        let tracker = self.last_tracker()?;
        let record = tracker.record.clone();
        let planned = tracker.with(move |files| {
            let snapshots = files.snapshots()?;
            let target = require(snapshots, round)?;
            let now = snapshots.take()?;
            let undo = snapshots.newest() + 1;
            snapshots.keep(undo, &now)?;
            record.change(|record| record.is_rewinding = round > 0);
            Ok((undo, snapshots.plan_switch(now, target, Purpose::Rewind { round, undo })?))
        });
        let (undo, switch) = planned.await?;
        Ok(Rewind { undo, round, switch, tracker })
    }
}

impl Rewind {
    /// Puts the files back. Returns those that had changed meanwhile, and were left alone.
    pub async fn finish(self, gate: &Gate) -> Result<Vec<String>, GateError> {
        let Self { undo, round, switch, tracker } = self;
        // What comes back is the worker's own earlier work, and mustn't pass for the user's.
        let as_the_workers = (round > 0).then(|| gate.work.command_running());
        let spared = tracker.with(move |files| {
            let stopped =
                |error| io::Error::other(format!("the rewind failed at {error}; /rewind {undo} undoes the rest"));
            let spared = switch.finish().map_err(stopped);
            // A failure to compare comes up again at the next round.
            let _ = files.compare_protected();
            drop(as_the_workers);
            Ok(spared?)
        });
        let spared = spared.await;
        tracker.compare_if_commands_ran().await;
        spared
    }
}
