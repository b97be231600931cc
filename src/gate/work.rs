//! What the worker has done for a goal, as its harness reports it.

use std::{
    path::Path,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::made::{Made, Spells};
use crate::{
    goal::{CheckResult, CommandLog, CommandRun},
    workspace::file_time_now,
};

const KEPT_DENIALS: usize = 100;
const KEPT_ENDINGS: usize = 32;

/// A handle through which tools report to the gate. Clones share one log, which each new goal empties.
#[derive(Clone, Default)]
pub struct WorkLog(Arc<Shared>);

#[derive(Default)]
struct Shared {
    work: Mutex<Work>,
    activity: Mutex<Activity>,
    /// Unlike the rest, this outlasts a goal.
    made: Mutex<Made>,
    /// When any command, job or check ran, and since when one has if it still does.
    busy: Mutex<(Spells, Option<SystemTime>)>,
    /// Commands that have ended, and that the gate has yet to look at.
    endings: Mutex<Vec<CheckResult>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Work {
    pub commands: CommandLog,
    pub denied: Vec<String>,
    /// The number of the last round that was decided.
    pub last_round: u32,
    /// Whether anything may have been done to the tree, after which it is too late to record round 0.
    pub has_begun: bool,
    /// Whether the worker has done anything else since the goal ended.
    #[serde(default)]
    pub has_moved_on: bool,
}

impl Work {
    pub fn record_command(&mut self, run: CommandRun) {
        self.has_begun = true;
        self.commands.record(run);
    }

    pub fn record_write(&mut self, at_ms: u64) {
        self.has_begun = true;
        // A write in the millisecond that a command ended in came after it.
        self.commands.files_changed_at(at_ms + u64::from(self.commands.last_ended_ms() == Some(at_ms)));
    }

    pub fn record_denial(&mut self, subject: &str) {
        if self.denied.len() < KEPT_DENIALS && !self.denied.iter().any(|known| known == subject) {
            self.denied.push(subject.to_owned());
        }
    }

    pub fn record_round(&mut self, number: u32) {
        self.has_begun = true;
        self.last_round = number;
    }
}

/// The worker's commands at one moment. Two readings tell whether any ran between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Activity {
    running: usize,
    begun: u64,
}

impl Activity {
    pub fn ran_until(self, later: Self) -> bool {
        self.running > 0 || later.begun != self.begun
    }
}

/// Marks one of the worker's commands as running, for as long as it is held.
pub struct CommandRunning(WorkLog);

impl Drop for CommandRunning {
    fn drop(&mut self) {
        let mut activity = self.0.0.activity.lock();
        activity.running -= 1;
        let (spells, since) = &mut *self.0.0.busy.lock();
        if let Some(began) = since.take_if(|_| activity.running == 0) {
            spells.add(began);
        }
    }
}

impl WorkLog {
    /// Reports a command that has ended in the project's own tree.
    pub fn record_command(&self, run: CommandRun) {
        let output = run.output.clone();
        self.record_command_with(run, &output);
    }

    /// The same, with more of its output to read a tally from.
    pub(crate) fn record_command_with(&self, run: CommandRun, output: &str) {
        let mut endings = self.0.endings.lock();
        if endings.len() < KEPT_ENDINGS {
            endings.push(CheckResult::new(&run.command, run.exit_code, output));
        }
        self.lock().record_command(run);
    }

    /// Whether this session made the file, and nobody else has written it since.
    pub(crate) fn made(&self, path: &Path) -> bool {
        self.0.made.lock().has(path)
    }

    /// Whether a file of the user's has been moved into this folder.
    pub(crate) fn has_users_file_under(&self, folder: &Path) -> bool {
        self.0.made.lock().has_users_file_under(folder)
    }

    /// Counts the time from then until now as the worker's.
    pub(super) fn add_spell(&self, began: SystemTime) {
        self.0.busy.lock().0.add(began);
    }

    /// Whether anything of the worker's was running then.
    pub(super) fn was_at_work(&self, time: SystemTime) -> bool {
        let is_in_a_call = self.making().calls.cover(time);
        let (spells, since) = &*self.0.busy.lock();
        is_in_a_call || spells.cover(time) || since.is_some_and(|since| since <= time)
    }

    pub(crate) fn making(&self) -> MutexGuard<'_, Made> {
        self.0.made.lock()
    }

    pub(super) fn take_endings(&self) -> Vec<CheckResult> {
        std::mem::take(&mut self.0.endings.lock())
    }

    /// Reports a write by a file tool, at this time in milliseconds since 1970. It makes earlier results stale.
    pub fn record_write(&self, at_ms: u64) {
        self.lock().record_write(at_ms);
    }

    /// Reports a call that was refused.
    pub fn record_denial(&self, subject: &str) {
        self.lock().record_denial(subject);
    }

    /// Hold this while a command or job of the worker's runs. See [`Attribution::Tracked`](super::Attribution).
    pub fn command_running(&self) -> CommandRunning {
        let mut activity = self.0.activity.lock();
        activity.running += 1;
        activity.begun += 1;
        self.0.busy.lock().1.get_or_insert_with(file_time_now);
        CommandRunning(self.clone())
    }

    /// Whether a command or a job is running.
    pub(super) fn is_busy(&self) -> bool {
        self.activity().running > 0
    }

    pub(super) fn activity(&self) -> Activity {
        *self.0.activity.lock()
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Work> {
        self.0.work.lock()
    }
}

/// Milliseconds since 1970.
pub(crate) fn epoch_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
