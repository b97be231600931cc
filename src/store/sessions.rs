//! Finding and deleting sessions.

use std::{
    cmp::Reverse,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{StoreError, prune};
use crate::{config::Dirs, disk};

/// A stored session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SessionDir {
    /// What `--resume` takes.
    pub id: String,
    /// Its folder in the data folder.
    pub path: PathBuf,
}

pub(super) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    disk::entries(folder).map(|entry| entry.path())
}

impl SessionDir {
    /// A name for a new session. Nothing is made yet.
    pub(crate) fn new(dirs: &Dirs, folder: &Path) -> Self {
        let id = format!("{}-{:04x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..));
        Self { path: dirs.project(folder).join("sessions").join(&id), id }
    }

    /// A working folder's sessions, or with `None` everyone's; the latest first.
    pub fn list(dirs: &Dirs, folder: Option<&Path>) -> Vec<Self> {
        let projects: Vec<_> =
            folder.map_or_else(|| children(&dirs.projects()).collect(), |folder| vec![dirs.project(folder)]);
        let paths = projects.iter().flat_map(|project| children(&project.join("sessions")));
        let sessions = paths.filter_map(|path| Some(Self { id: path.file_name()?.to_str()?.to_owned(), path }));
        // A log with nothing in it was cut off before its header.
        let mut sessions: Vec<_> =
            sessions.filter(|session| fs::metadata(session.log()).is_ok_and(|log| log.len() > 0)).collect();
        sessions.sort_by_cached_key(|session| Reverse(session.modified()));
        sessions
    }

    /// The newest session of this working folder.
    pub fn latest(dirs: &Dirs, folder: &Path) -> Result<Self, StoreError> {
        Self::list(dirs, Some(folder)).into_iter().next().ok_or(StoreError::NoneHere)
    }

    /// The session with this id, in any folder.
    pub fn find(dirs: &Dirs, id: &str) -> Result<Self, StoreError> {
        let found = Self::list(dirs, None).into_iter().find(|session| session.id == id);
        found.ok_or_else(|| StoreError::Unknown(id.to_owned()))
    }

    pub(crate) fn log(&self) -> PathBuf {
        self.path.join("log.jsonl")
    }

    /// Long outputs and archived history, which the worker may read.
    pub(crate) fn outputs(&self) -> PathBuf {
        self.path.join("outputs")
    }

    /// A name for a new file there.
    pub(crate) fn new_output(&self) -> PathBuf {
        self.outputs().join(format!("{:012x}.txt", fastrand::u64(..1 << 48)))
    }

    /// Keeps a text there, and returns where.
    pub(crate) fn save_output(&self, content: &str) -> Option<PathBuf> {
        let path = self.new_output();
        disk::write_scratch(&path, content).ok().map(|()| path)
    }

    /// Holds a folder for each goal.
    pub(crate) fn goals(&self) -> PathBuf {
        self.path.join("goals")
    }

    /// When its log was last written.
    pub fn modified(&self) -> SystemTime {
        fs::metadata(self.log()).and_then(|log| log.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// Whether a process has it open.
    pub fn is_live(&self) -> bool {
        super::shared::is_locked(&self.log())
    }

    pub(super) fn lock(&self) -> Result<File, StoreError> {
        let file = File::options().append(true).open(self.log());
        let file = file.map_err(|source| StoreError::Io { path: self.log(), source })?;
        // A board that is looking, or a child of a process that was just killed, holds the lock for an instant.
        for _ in 0..20 {
            if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(file);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Err(StoreError::InUse(self.id.clone()))
    }

    /// Deletes it, with its outputs and snapshots.
    pub fn delete(&self) -> Result<(), StoreError> {
        let _held = self.lock()?;
        let failed = |source| StoreError::Io { path: self.path.clone(), source };
        let had_snapshots = self.goals().exists();
        fs::remove_dir_all(&self.path).map_err(failed)?;
        if had_snapshots { prune::compact_snapshots(self.project_data()).map_err(failed) } else { Ok(()) }
    }

    /// Its project's folder in the data folder.
    pub(super) fn project_data(&self) -> &Path {
        self.path.ancestors().nth(2).unwrap_or(&self.path)
    }
}
