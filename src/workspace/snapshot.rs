//! Records a tree at each of a goal's rounds.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io, mem,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};

use super::{
    Project, Purpose, SnapshotId, SnapshotStore, Switch,
    rules::IgnoreRules,
    scan,
    selection::Selection,
    store::Edit,
    switch::Plan,
    walk::{Stamps, Walk},
};
use crate::disk;

const ROUNDS_FOLDER: &str = "refs/rounds";
const START_FILE: &str = "round-0.v1.json";
/// Only a cache, which lets a later process read just the files that have changed since round 0.
const STAMPS_FILE: &str = "round-0.v1.stamps";

/// What round 0 found that git doesn't store.
#[derive(Default, Serialize, Deserialize)]
struct Start {
    ignore_rules: BTreeMap<String, String>,
    /// Tracked files that the rules would leave out.
    exceptions: BTreeSet<String>,
    /// Files that only their owner could read.
    private: BTreeSet<String>,
    began: Option<SystemTime>,
    /// The `.env` files' digests. The first release didn't note them.
    dotenvs: Option<BTreeMap<String, String>>,
}

pub struct Snapshots {
    pub store: SnapshotStore,
    /// The project's store, whose journal covers the tree even if the goal has a store of its own.
    journal_in: SnapshotStore,
    /// Holds each round's id, and what round 0 found.
    folder: PathBuf,
    _in_use: fs::File,
    selection: Selection,
    private_files: BTreeSet<String>,
    /// How many of them are written down.
    private_files_kept: usize,
    dotenvs_at_start: Option<BTreeMap<String, String>>,
    dotenvs: Vec<PathBuf>,
    /// The snapshot that this process last took, and its files.
    last: Option<(SnapshotId, Stamps)>,
    /// When a file last changed.
    pub newest_change: SystemTime,
    /// Files written since the caches were last expired.
    written: BTreeSet<PathBuf>,
    /// Python's cache folders.
    bytecode: Vec<PathBuf>,
}

impl Snapshots {
    /// The snapshots of the goal whose folder this is.
    pub fn open(project: &Project, goal_folder: &Path) -> io::Result<Self> {
        let first_releases = goal_folder.join("git");
        let (store, folder) = if first_releases.exists() {
            (SnapshotStore::at(first_releases.clone()), first_releases)
        } else {
            (project.store(), goal_folder.to_owned())
        };
        Ok(Self {
            _in_use: store.hold()?,
            store,
            journal_in: project.store(),
            folder,
            selection: Selection::new(project),
            private_files: BTreeSet::new(),
            private_files_kept: 0,
            dotenvs_at_start: None,
            dotenvs: Vec::new(),
            last: None,
            newest_change: SystemTime::UNIX_EPOCH,
            written: BTreeSet::new(),
            bytecode: Vec::new(),
        })
    }

    /// The snapshots in the project's store that a goal still wants.
    pub fn wanted_by(goal_folder: &Path) -> impl Iterator<Item = SnapshotId> + use<> {
        let ids = disk::entries(&goal_folder.join(ROUNDS_FOLDER)).flat_map(|file| fs::read_to_string(file.path()));
        ids.map(|id| SnapshotId(id.trim().to_owned())).filter(|id| !id.0.is_empty())
    }

    fn pointer(&self, round: u32) -> PathBuf {
        self.folder.join(ROUNDS_FOLDER).join(round.to_string())
    }

    pub fn has(&self, round: u32) -> bool {
        self.pointer(round).exists()
    }

    pub fn round(&self, round: u32) -> io::Result<SnapshotId> {
        let id = fs::read_to_string(self.pointer(round))?.trim().to_owned();
        // The first release wrote down commits.
        if self.folder == self.store.folder() { self.store.tree_of(&id) } else { Ok(SnapshotId(id)) }
    }

    /// The newest round that is kept.
    pub fn newest(&self) -> u32 {
        let names = disk::entries(&self.folder.join(ROUNDS_FOLDER)).map(|entry| entry.file_name());
        // The first release kept a scratch snapshot under the highest number.
        names.filter_map(|name| name.to_str()?.parse().ok()).filter(|&round| round != u32::MAX).max().unwrap_or(0)
    }

    /// Keeps a snapshot as this round's.
    pub fn keep(&mut self, round: u32, snapshot: &SnapshotId) -> io::Result<()> {
        if self.private_files.len() > self.private_files_kept {
            self.save_start()?;
        }
        disk::write_scratch(&self.pointer(round), format!("{snapshot}\n"))
    }

    fn save_start(&mut self) -> io::Result<()> {
        let start = Start {
            ignore_rules: self.selection.rules.sources.clone(),
            exceptions: self.selection.exceptions.clone(),
            private: self.private_files.clone(),
            began: self.selection.began,
            dotenvs: self.dotenvs_at_start.clone(),
        };
        disk::write_private(&self.folder.join(START_FILE), serde_json::to_vec(&start)?)?;
        self.private_files_kept = self.private_files.len();
        Ok(())
    }

    /// Stores round 0, and the rules that every later round goes by.
    pub fn begin(&mut self) -> io::Result<()> {
        self.selection.rules.learn_outer(&self.selection.layout.root);
        let walk = self.walk(Stamps::default())?;
        self.selection.began = Some(walk.started);
        self.dotenvs_at_start = Some(self.dotenv_digests());
        self.save_start()?;
        let stamps = postcard::to_stdvec(&walk.stamps).map_err(io::Error::other)?;
        disk::write_scratch(&self.folder.join(STAMPS_FILE), stamps)?;
        let snapshot = self.write(None, walk)?;
        self.keep(0, &snapshot)
    }

    /// Stores the tree as it is now. Only files with a new stamp are read.
    pub fn take(&mut self) -> io::Result<SnapshotId> {
        let last = match self.last.take() {
            Some(last) => Some(last),
            None => self.reopen()?.map(|stamps| self.round(0).map(|start| (start, stamps))).transpose()?,
        };
        let (base, stamps) = last.unzip();
        let walk = self.walk(stamps.unwrap_or_default())?;
        self.write(base, walk)
    }

    /// Takes up what `begin` stored, and returns round 0's stamps if they can be had.
    fn reopen(&mut self) -> io::Result<Option<Stamps>> {
        let start: Start = serde_json::from_slice(&fs::read(self.folder.join(START_FILE))?)?;
        self.selection.rules = IgnoreRules::from_sources(&self.selection.layout.root, start.ignore_rules);
        self.selection.exceptions = start.exceptions;
        self.selection.began = start.began;
        self.private_files_kept = start.private.len();
        self.private_files = start.private;
        self.dotenvs_at_start = start.dotenvs;
        Ok(fs::read(self.folder.join(STAMPS_FILE)).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()))
    }

    fn walk(&mut self, before: Stamps) -> io::Result<Walk> {
        let mut walk = Walk::over(&mut self.selection, before)?;
        self.dotenvs = mem::take(&mut walk.dotenvs);
        for file in &walk.written {
            if file.is_private {
                self.private_files.insert(file.path.to_string_lossy().into_owned());
            }
            if self.selection.began.is_some_and(|began| file.stamp.changed >= began) {
                self.written.insert(self.locate(&file.path));
            }
        }
        Ok(walk)
    }

    fn write(&mut self, base: Option<SnapshotId>, walk: Walk) -> io::Result<SnapshotId> {
        let snapshot = match base {
            Some(base) if walk.written.is_empty() && walk.removed.is_empty() => base,
            base => {
                let written = walk.written.iter().map(|file| Edit::Read {
                    path: &file.path,
                    kind: file.stamp.kind,
                    source: self.locate(&file.path),
                });
                self.store.write(base.as_ref(), walk.removed.iter().map(|path| Edit::Remove(path)).chain(written))?
            }
        };
        self.last = Some((snapshot.clone(), walk.stamps));
        self.bytecode = walk.bytecode;
        self.newest_change = self.newest_change.max(walk.newest_change);
        Ok(snapshot)
    }

    fn dotenv_digests(&self) -> BTreeMap<String, String> {
        let digest = |path: &PathBuf| Some((path.to_string_lossy().into_owned(), scan::digest(&self.locate(path))?));
        self.dotenvs.iter().filter_map(digest).collect()
    }

    /// The `.env` files that the last snapshot found to be new or changed.
    pub fn changed_dotenvs(&self) -> Vec<String> {
        let Some(before) = &self.dotenvs_at_start else { return Vec::new() };
        self.dotenv_digests()
            .into_iter()
            .filter(|(path, now)| before.get(path) != Some(now))
            .map(|(path, _)| path)
            .collect()
    }

    /// Whether the last snapshot that this process took holds this file.
    pub fn holds(&self, path: &Path) -> bool {
        self.last.as_ref().is_some_and(|(_, stamps)| stamps.has(path))
    }

    /// Where a snapshot's path is on disk.
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.selection.layout.locate(path)
    }

    /// Build tools go by modification times, which a command can set back, and Python by whole seconds.
    /// Either would have a check run code that is no longer there.
    pub fn expire_build_caches(&mut self) {
        for path in mem::take(&mut self.written) {
            let is_backdated = |file: &fs::Metadata| {
                file.is_file()
                    && file.modified().ok().map(|at| at + Duration::from_millis(20)) < scan::change_time(file)
            };
            if fs::symlink_metadata(&path).is_ok_and(|file| is_backdated(&file)) {
                let _ = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
            }
        }
        for entry in self.bytecode.iter().flat_map(|folder| disk::entries(folder)).map(|entry| entry.path()) {
            if entry.extension().is_some_and(|extension| extension == "pyc") && !self.selection.is_tracked(&entry) {
                let _ = fs::remove_file(entry);
            }
        }
    }

    /// Writes down the intent to turn the tree, which `from` has just recorded, into `to`.
    pub fn plan_switch(&self, from: SnapshotId, to: SnapshotId, purpose: Purpose) -> io::Result<Switch> {
        let plan = Plan {
            store: self.store.clone(),
            from,
            to,
            purpose,
            private: self.private_files.clone(),
            modes: BTreeMap::new(),
        };
        Switch::begin(&self.journal_in, self.selection.layout.clone(), plan)
    }
}
