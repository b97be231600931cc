//! One goal's record of the tree: its snapshots and its protected files.

use std::{
    fs, io,
    path::Path,
    sync::{Arc, mpsc},
    time::{Duration, SystemTime},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Attribution, Gate, GateError, WorkLog, work::Activity};
use crate::{
    goal::{Change, ChangeKind, GoalState, changed_tests},
    workspace::{Author, Project, Protected, ProtectedSet, SnapshotId, Snapshots, change_time},
};

const HEAD_START: Duration = Duration::from_millis(20);
const TEST_DIFF_BYTES: u64 = 64 << 10;
const MOST_TESTS_DIFFED: usize = 200;

/// A handle to the record. Work on it runs off the async threads, and to its end even if the caller is dropped.
#[derive(Clone)]
pub struct Tracker {
    pub goal_id: String,
    /// `None` if nothing is protected. Globs that can't be read are an error, never a pass.
    protected: Option<Result<ProtectedSet, String>>,
    files: Arc<Mutex<TrackedFiles>>,
    /// Tells round 0 that someone is waiting for it.
    hurry: mpsc::SyncSender<()>,
}

pub struct TrackedFiles {
    /// Or why there are none.
    snapshots: Result<Snapshots, String>,
    /// Or why their first state is lost.
    protected: Result<Protected, String>,
    attribution: Attribution,
    work: WorkLog,
    /// The worker's commands when the last comparison began.
    compared_at: Activity,
    /// Kept so that a round in which nothing changed needs no new diff.
    last: Option<RoundDiff>,
}

/// What a round's snapshot shows.
#[derive(Clone)]
pub struct RoundDiff {
    pub snapshot: SnapshotId,
    pub files: Vec<Change>,
    pub is_unchanged: bool,
    pub test_diff: String,
    pub newest_change: SystemTime,
}

#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// No tool has run for this goal, so what is missing can still be recorded.
    Fresh,
    Underway,
}

fn open_protected(set: ProtectedSet, folder: &Path, start: Start) -> Result<Protected, String> {
    let opened = match Protected::reopen(set.clone(), folder) {
        Err(_) if start == Start::Fresh => Protected::begin(set, folder),
        reopened => reopened,
    };
    opened.map_err(|error| error.to_string())
}

fn open_snapshots(project: &Project, folder: &Path, start: Start) -> io::Result<Snapshots> {
    let mut snapshots = Snapshots::open(project, folder)?;
    match start {
        _ if snapshots.has(0) => {}
        Start::Fresh => snapshots.begin()?,
        Start::Underway => return Err(io::Error::other("none were kept for this goal")),
    }
    Ok(snapshots)
}

impl Tracker {
    /// Returns at once. Round 0 is taken in the background, and only those who use the tracker wait for it.
    pub fn open(gate: &Gate, goal: &GoalState) -> Self {
        let is_fresh = goal.phase.is_active() && !gate.work.lock().has_begun;
        let start = if is_fresh { Start::Fresh } else { Start::Underway };
        let globs = &goal.terms.protect;
        let protected = (!globs.is_empty()).then(|| ProtectedSet::new(gate.root(), globs));
        let files = Arc::new(Mutex::new(TrackedFiles {
            snapshots: Err("round 0 was never recorded".into()),
            protected: Err("they were never recorded".into()),
            attribution: gate.attribution,
            work: gate.work.clone(),
            compared_at: gate.work.activity(),
            last: None,
        }));
        let (hurry, hurried) = mpsc::sync_channel(1);
        let project = gate.project.clone();
        let folder = gate.goals.join(&goal.id);
        let set = protected.clone();
        // The lock is new, so it is free. Taking it here keeps every user of the tracker behind round 0.
        if let Ok(mut files) = files.clone().try_lock_owned() {
            tokio::task::spawn_blocking(move || {
                if let Some(set) = set {
                    files.protected = set.and_then(|set| open_protected(set, &folder, start));
                }
                // The walk would compete with the first request for the processor.
                let _ = hurried.recv_timeout(HEAD_START);
                files.snapshots = open_snapshots(&project, &folder, start).map_err(|error| error.to_string());
            });
        }
        Self { goal_id: goal.id.clone(), protected, files, hurry }
    }

    async fn lock(&self) -> OwnedMutexGuard<TrackedFiles> {
        let _ = self.hurry.try_send(());
        self.files.clone().lock_owned().await
    }

    /// Waits for round 0, and says why there are no snapshots if there aren't.
    pub async fn ready(&self) -> Result<(), GateError> {
        self.lock().await.snapshots().map(drop)
    }

    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut TrackedFiles) -> Result<T, GateError> + Send + 'static,
    ) -> Result<T, GateError> {
        let mut files = self.lock().await;
        tokio::task::spawn_blocking(move || work(&mut files)).await.map_err(io::Error::from)?
    }

    pub fn protects(&self, path: &Path) -> Result<bool, GateError> {
        match &self.protected {
            None => Ok(false),
            Some(Ok(set)) => Ok(set.contains(path)),
            Some(Err(why)) => Err(GateError::Protection(why.clone())),
        }
    }

    /// Compares the protected files, and then does `work` on them. With none, it gives the default.
    pub async fn compare_protected<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&mut Protected) -> io::Result<T> + Send + 'static,
    ) -> Result<T, GateError> {
        if self.protected.is_none() {
            return Ok(T::default());
        }
        self.with(|files| work(files.compare_protected()?).map_err(|error| GateError::Protection(error.to_string())))
            .await
    }

    pub async fn compare_if_commands_ran(&self) {
        if self.protected.is_some() && self.lock().await.commands_came_or_went() {
            let _ = self.compare_protected(|_| Ok(())).await;
        }
    }
}

impl TrackedFiles {
    pub fn snapshots(&mut self) -> Result<&mut Snapshots, GateError> {
        self.snapshots.as_mut().map_err(|why| GateError::NoSnapshots(why.clone()))
    }

    fn commands_came_or_went(&self) -> bool {
        self.work.activity() != self.compared_at
    }

    /// The worker's activity is read before and after the files are, so no command can slip between the two.
    pub fn compare_protected(&mut self) -> Result<&mut Protected, GateError> {
        let protected = self.protected.as_mut().map_err(|why| GateError::Protection(why.clone()))?;
        let began = self.work.activity();
        let author = || match self.attribution {
            Attribution::Tracked if !self.compared_at.ran_until(self.work.activity()) => Author::User,
            Attribution::Tracked | Attribution::AllWorker => Author::Worker,
        };
        protected.compare(author).map_err(|error| GateError::Protection(error.to_string()))?;
        self.compared_at = began;
        Ok(protected)
    }

    /// A number that no snapshot of this goal has yet, and that is `at_least` or more.
    pub fn next_number(&self, at_least: u32) -> u32 {
        self.snapshots.as_ref().map_or(0, |snapshots| snapshots.newest() + 1).max(at_least)
    }

    /// Takes a round's snapshot. If that fails, there are no more.
    pub fn record(&mut self, round: u32) -> Option<RoundDiff> {
        let snapshots = self.snapshots.as_mut().ok()?;
        match diff_round(snapshots, round, self.last.take()) {
            Ok(diff) => self.last = Some(diff),
            Err(error) => self.snapshots = Err(error.to_string()),
        }
        self.last.clone()
    }

    /// The files that are no longer as they were in `checked`, leaving out new ones that the checks themselves made.
    pub fn moved_since(&mut self, checked: &SnapshotId, checks_ended: SystemTime) -> Result<Vec<String>, GateError> {
        let snapshots = self.snapshots()?;
        let now = snapshots.take()?;
        let is_checks_own = |file: &Change| {
            let written = fs::symlink_metadata(snapshots.locate(Path::new(&file.path))).ok();
            file.kind == ChangeKind::Added && written.and_then(|file| change_time(&file)) < Some(checks_ended)
        };
        let changes = snapshots.store.changes(checked, &now)?;
        Ok(changes.into_iter().filter(|file| !is_checks_own(file)).map(|file| file.path).collect())
    }
}

fn diff_round(snapshots: &mut Snapshots, round: u32, last: Option<RoundDiff>) -> io::Result<RoundDiff> {
    let snapshot = snapshots.take()?;
    snapshots.keep(round, &snapshot)?;
    let newest_change = snapshots.newest_change;
    if let Some(last) = last.filter(|last| last.snapshot == snapshot) {
        return Ok(RoundDiff { is_unchanged: true, newest_change, ..last });
    }
    let start = snapshots.round(0)?;
    let files = snapshots.store.changes(&start, &snapshot)?;
    let tests: Vec<_> = changed_tests(&files).take(MOST_TESTS_DIFFED).collect();
    let test_diff = if tests.is_empty() {
        String::new()
    } else {
        snapshots.store.patch(&start, &snapshot, &tests, TEST_DIFF_BYTES)?
    };
    Ok(RoundDiff { snapshot, files, is_unchanged: false, test_diff, newest_change })
}
