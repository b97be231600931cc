//! What the gate remembers of a goal beside its snapshots. It is on disk, so that a restart forgets no evidence.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{attempts::Attempts, by_hand::HandEdits, outputs::Outputs};
use crate::{
    disk,
    goal::{CheckResult, Doubt, EarlierRound, Round},
    workspace::SnapshotId,
};

const FILE: &str = "evidence.v1.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The commit that was checked out at round 0.
    pub head: Option<String>,
    /// `None` until it has been tried, which happens once.
    pub baseline: Option<Vec<CheckResult>>,
    pub outputs: Outputs,
    pub by_hand: HandEdits,
    /// Each check that has failed, with the fingerprint of the tree that it failed on.
    pub failures: BTreeSet<(String, String)>,
    /// The doubts that the worker was last sent back over.
    pub told: Vec<Doubt>,
    pub review: Option<Review>,
    pub rounds: Vec<EarlierRound>,
    pub user_messages: Vec<String>,
    /// Whether the worker's earlier work is being put back. If that is cut off, it mustn't pass for the user's.
    pub is_rewinding: bool,
    /// Set from an edit of the goal until its new terms have been taken at round 0: the globs that were protected.
    pub protected_before_edit: Option<Vec<String>>,
    /// The unfinished goals that this one replaced, oldest first: each one's id and condition.
    pub replaced: Vec<(String, String)>,
    pub attempts: Attempts,
}

/// A round that waits for the user to accept it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Review {
    pub round: Round,
    pub snapshot: Option<SnapshotId>,
    /// Files that changed at every run of the checks, or all the time.
    pub restless: BTreeSet<String>,
}

impl Record {
    pub fn baseline_of(&self, check: &str) -> Option<&CheckResult> {
        self.baseline.iter().flatten().find(|before| before.command == check)
    }
}

/// A shared handle to a goal's record.
#[derive(Clone)]
pub struct RecordFile {
    record: Arc<Mutex<Record>>,
    path: PathBuf,
}

impl RecordFile {
    /// A goal of the first release has no file, and starts with an empty record.
    pub fn open(goal_folder: &Path) -> Self {
        let path = goal_folder.join(FILE);
        let stored = disk::read_optional(&path).ok().flatten().and_then(|json| serde_json::from_str(&json).ok());
        Self { record: Arc::new(Mutex::new(stored.unwrap_or_default())), path }
    }

    pub fn read<T>(&self, look: impl FnOnce(&Record) -> T) -> T {
        look(&self.record.lock())
    }

    /// A full disk loses nothing while this process lives, and stops the session's log anyway.
    pub fn change<T>(&self, change: impl FnOnce(&mut Record) -> T) -> T {
        let mut record = self.record.lock();
        let result = change(&mut record);
        if let Err(error) =
            serde_json::to_vec(&*record).map_err(Into::into).and_then(|json| disk::write_scratch(&self.path, json))
        {
            tracing::debug!("can't write {}: {error}", self.path.display());
        }
        result
    }
}
