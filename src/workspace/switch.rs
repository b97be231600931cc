//! Changes the user's tree from one snapshot to another, so that a crash at any moment loses nothing.
//!
//! The intent goes into a journal first, and whoever finds a journal with no owner finishes its work. A file is
//! only replaced if it is exactly what the journal expects, so an edit made meanwhile is never written over.

use std::{
    collections::BTreeSet,
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Project, SnapshotId, SnapshotStore,
    scan::{self, Kind, Stamp},
    store::{Difference, Objects, Version},
    tree::Layout,
};
use crate::{disk, text};

const JOURNAL_FILE: &str = "switch.v1.json";
/// A file is written here and then renamed. The name is fixed, so that one left by a crash can be found.
const DRAFT_NAME: &str = ".goalgate-switch";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// `undo` is the round that holds the tree as it was.
    Rewind { round: u32, undo: u32 },
}

/// What the journal holds.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub store: SnapshotStore,
    pub from: SnapshotId,
    pub to: SnapshotId,
    pub purpose: Purpose,
    /// Files that only their owner may read, should they have to be made anew.
    pub private: BTreeSet<String>,
}

/// A switch whose intent is on disk.
pub struct Switch {
    plan: Plan,
    layout: Layout,
    journal: PathBuf,
    /// Tells other processes that the journal has an owner.
    _lock: File,
}

/// `None` if another process has it.
fn lock(home: &SnapshotStore) -> io::Result<Option<File>> {
    disk::create_private_dir(home.folder())?;
    let lock = File::create(home.folder().join("switching"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Switch {
    pub(super) fn begin(home: &SnapshotStore, layout: Layout, plan: Plan) -> io::Result<Self> {
        let lock =
            lock(home)?.ok_or_else(|| io::Error::other("another goalgate is changing these files; try again"))?;
        if Self::is_pending(home) {
            return Err(io::Error::other(
                "an earlier change to these files was cut off; restart goalgate to finish it",
            ));
        }
        let journal = home.folder().join(JOURNAL_FILE);
        disk::write_private(&journal, serde_json::to_vec(&plan)?)?;
        Ok(Self { plan, layout, journal, _lock: lock })
    }

    pub fn is_pending(home: &SnapshotStore) -> bool {
        home.folder().join(JOURNAL_FILE).exists()
    }

    /// Finishes a switch whose process died, and says so.
    pub fn recover(project: &Project) -> io::Result<Option<String>> {
        let home = project.store();
        if !Self::is_pending(&home) {
            return Ok(None);
        }
        let journal = home.folder().join(JOURNAL_FILE);
        let Some(lock) = lock(&home)? else { return Ok(None) };
        let Some(content) = disk::read_optional(&journal)? else { return Ok(None) };
        let switch =
            Self { plan: serde_json::from_str(&content)?, layout: Layout::of(project.tree()), journal, _lock: lock };
        let Purpose::Rewind { round, undo } = switch.plan.purpose;
        let spared = switch.finish()?;
        let spared = if spared.is_empty() { String::new() } else { format!(", but for {}", text::list(&spared, 10)) };
        Ok(Some(format!(
            "A rewind to round {round} was cut off, and is now finished{spared}. To undo: /rewind {undo} in that session"
        )))
    }

    /// Carries it out. Returns the files that had changed meanwhile, and were left alone.
    pub fn finish(self) -> io::Result<Vec<String>> {
        let spared = self.apply(&self.plan.from, &self.plan.to);
        fs::remove_file(&self.journal)?;
        Ok(spared?.iter().map(|file| file.change().path).collect())
    }

    /// Goes on past an error, so that one stubborn file doesn't leave the rest half done.
    fn apply(&self, from: &SnapshotId, to: &SnapshotId) -> io::Result<Vec<Difference>> {
        let mut differences = self.plan.store.differences(from, to)?;
        // A repository keeps its config.
        differences.retain(|file| file.after.is_some() || !file.path.ends_with(".git/config"));
        // Deletions go first: a link or file may stand where a folder was.
        differences.sort_by_key(|file| file.after.is_some());
        let mut objects = self.plan.store.objects()?;
        let mut spared = Vec::new();
        let mut failure = None;
        for file in differences {
            match self.switch_file(&file, &mut objects) {
                Ok(true) => {}
                Ok(false) => spared.push(file),
                Err(error) => {
                    failure.get_or_insert_with(|| io::Error::other(format!("{}: {error}", file.path.display())));
                }
            }
        }
        failure.map_or(Ok(spared), Err)
    }

    /// Returns whether the file is now as it should be.
    fn switch_file(&self, file: &Difference, objects: &mut Objects) -> io::Result<bool> {
        let path = self.layout.locate(&file.path);
        let folder = path.parent().unwrap_or(&path);
        if super::resolve(folder, folder)? != folder {
            let obstacle = || io::Error::other("a link stands where its folder was; remove the link and try again");
            return if file.after.is_none() { Ok(true) } else { Err(obstacle()) };
        }
        let _ = fs::remove_file(path.with_file_name(DRAFT_NAME));
        if !holds(&path, file.before.as_ref(), objects)? {
            return holds(&path, file.after.as_ref(), objects);
        }
        match &file.after {
            Some(version) => self.write(file, &path, version, objects)?,
            None => {
                fs::remove_file(&path)?;
                let parents = file.path.ancestors().skip(1).take_while(|folder| folder.file_name().is_some());
                let _ = parents.map(|folder| self.layout.locate(folder)).try_for_each(fs::remove_dir);
            }
        }
        Ok(true)
    }

    fn write(&self, file: &Difference, path: &Path, version: &Version, objects: &mut Objects) -> io::Result<()> {
        let draft = path.with_file_name(DRAFT_NAME);
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        // An empty folder may have taken the file's name.
        let _ = fs::remove_dir(path);
        if version.kind == Kind::Link {
            symlink(scan::path_from(&objects.read(&version.object)?), &draft)?;
        } else {
            let mut content = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            objects.copy(&version.object, &mut content)?;
            content.set_permissions(fs::Permissions::from_mode(self.mode_for(file, path, version.kind)))?;
        }
        fs::rename(&draft, path).inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    /// A snapshot knows only whether a file is executable, so the rest comes from the file that is replaced.
    fn mode_for(&self, file: &Difference, path: &Path, kind: Kind) -> u32 {
        let usual = if self.plan.private.contains(&*file.path.to_string_lossy()) { 0o600 } else { 0o644 };
        let old = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file);
        let mode = old.map_or(usual, |old| old.permissions().mode());
        let executable_by_readers = (mode & 0o444) >> 2;
        if kind == Kind::Executable { mode | executable_by_readers } else { mode & !0o111 }
    }
}

/// Whether `path` is exactly this version of a file; with `None`, whether no file is there.
fn holds(path: &Path, version: Option<&Version>, objects: &mut Objects) -> io::Result<bool> {
    let (stamp, version) = match (Stamp::at(path), version) {
        (Some(stamp), Some(version)) if stamp.kind == version.kind => (stamp, version),
        (stamp, version) => return Ok(stamp.is_none() && version.is_none()),
    };
    let mut stored = Sha256::new();
    objects.copy(&version.object, &mut stored)?;
    let mut found = Sha256::new();
    if stamp.kind == Kind::Link {
        found.update(fs::read_link(path)?.as_os_str().as_encoded_bytes());
    } else {
        io::copy(&mut File::open(path)?, &mut found)?;
    }
    Ok(found.finalize() == stored.finalize())
}
