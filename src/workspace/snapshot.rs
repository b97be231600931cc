//! Records the workspace at each round, and puts it back.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{
    Store, git_output,
    rules::IgnoreRules,
    scan::{self, Kind, Stamp},
    store::{Difference, Objects},
    user_git,
};
use crate::config::write_private;

const MOST_FILES: usize = 1_000_000;
const MOST_BYTES: u64 = 10 << 30;
const RULES_FILE: &str = "ignore-rules.v1.json";

/// How a file differs from an earlier round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its content or mode differs.
    Changed,
    /// It is gone.
    Deleted,
}

/// A file that differs from an earlier round.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the working folder.
    pub path: String,
    /// How it differs.
    pub kind: ChangeKind,
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = match self.kind {
            ChangeKind::Added => "added",
            ChangeKind::Changed => "changed",
            ChangeKind::Deleted => "deleted",
        };
        write!(f, "{verb} {}", self.path)
    }
}

/// What the last walk found in one folder. A file's stamp is `None` if it was too fresh to rely on.
#[derive(Default)]
struct Folder {
    files: HashMap<OsString, Option<Stamp>>,
    folders: HashMap<OsString, Folder>,
}

pub struct Snapshots {
    root: PathBuf,
    pub store: Store,
    /// goalgate's own folders, should they lie inside the workspace.
    private: Vec<PathBuf>,
    rules: IgnoreRules,
    /// Files that a repository tracks though the rules would leave them out, and the folders on the way to them.
    tracked: HashSet<PathBuf>,
    /// When each repository's index was last read.
    indexes: HashMap<PathBuf, Option<SystemTime>>,
    /// The round that this process last stored, and its files.
    last: Option<(u32, Folder)>,
    /// When a file last changed.
    pub newest_change: SystemTime,
}

/// One walk's findings.
struct Walk {
    started: SystemTime,
    learning: bool,
    written: Vec<(PathBuf, Kind)>,
    removed: Vec<PathBuf>,
    files: usize,
    bytes: u64,
}

/// Which of a folder's entries belong in a snapshot.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Unignored,
    TrackedOnly,
    GitDirectory,
    Hooks,
}

impl Snapshots {
    pub fn new(root: PathBuf, store: Store, private: Vec<PathBuf>) -> Self {
        let (rules, tracked, indexes) = Default::default();
        Self { root, store, private, rules, tracked, indexes, last: None, newest_change: SystemTime::UNIX_EPOCH }
    }

    /// Stores the workspace as `round`. Only files with a new stamp are read.
    pub fn take(&mut self, round: u32) -> io::Result<()> {
        let (parent, mut tree) =
            self.last.take().map_or((None, Folder::default()), |(round, tree)| (Some(round), tree));
        let rules_file = self.store.0.join(RULES_FILE);
        if round == 0 {
            self.store.create()?;
            self.rules.learn_outer(&self.root);
        } else if parent.is_none() {
            self.rules = IgnoreRules::from_sources(&self.root, serde_json::from_slice(&fs::read(&rules_file)?)?);
        }
        let (written, removed) = Default::default();
        let mut walk = Walk { started: SystemTime::now(), learning: round == 0, written, removed, files: 0, bytes: 0 };
        self.visit(&self.root.clone(), &mut tree, Reach::Unignored, &mut walk)?;
        if round == 0 {
            write_private(&rules_file, serde_json::to_vec(&self.rules.sources)?)?;
        }
        let written: Vec<_> = walk.written.iter().map(|(path, kind)| (path.as_path(), *kind)).collect();
        match parent {
            Some(parent) if written.is_empty() && walk.removed.is_empty() && !self.store.has(round) => {
                self.store.repeat(round, parent)?
            }
            _ => self.store.commit(round, parent, &self.root, &written, &walk.removed)?,
        }
        self.last = Some((round, tree));
        Ok(())
    }

    fn visit(&mut self, path: &Path, folder: &mut Folder, reach: Reach, walk: &mut Walk) -> io::Result<()> {
        let entries: Vec<_> = scan::entries(path).collect();
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        if walk.learning && (has(".gitignore") || has(".git")) {
            self.rules.learn(path, &self.root);
        }
        if has(".git") || path == self.root {
            self.read_index(path);
        }
        let relative = path.strip_prefix(&self.root).unwrap_or(path).to_owned();
        let mut before = std::mem::take(folder);
        folder.files.reserve(before.files.len());
        for (name, entry) in entries {
            if scan::is_folder(&entry) {
                let Some(reach) = self.reach_into(&entry, &name, reach) else { continue };
                let mut inner = before.folders.remove(&name).unwrap_or_default();
                self.visit(&entry.path(), &mut inner, reach, walk)?;
                folder.folders.insert(name, inner);
            } else if (before.files.contains_key(&name) || self.includes(&entry, &name, reach))
                && let Some(stamp) = entry.metadata().ok().as_ref().and_then(Stamp::of)
            {
                if before.files.remove(&name).flatten() != Some(stamp) {
                    walk.written.push((relative.join(&name), stamp.kind));
                    self.newest_change = self.newest_change.max(stamp.changed);
                }
                walk.files += 1;
                walk.bytes += stamp.size;
                folder.files.insert(name, stamp.is_settled(walk.started).then_some(stamp));
            }
        }
        let known = walk.removed.len();
        walk.removed.extend(before.files.into_keys().chain(before.folders.into_keys()).map(|name| relative.join(name)));
        if walk.removed.len() > known {
            self.newest_change =
                self.newest_change.max(fs::metadata(path).and_then(|m| m.modified()).unwrap_or(walk.started));
        }
        if walk.files > MOST_FILES || walk.bytes > MOST_BYTES {
            return Err(io::Error::other(format!(
                "the folder holds over {MOST_FILES} files or {} GiB",
                MOST_BYTES >> 30
            )));
        }
        Ok(())
    }

    fn reach_into(&self, entry: &fs::DirEntry, name: &OsStr, reach: Reach) -> Option<Reach> {
        let path = entry.path();
        match reach {
            Reach::GitDirectory => (name == "hooks").then_some(Reach::Hooks),
            Reach::Hooks => Some(Reach::Hooks),
            _ if name == ".git" => Some(Reach::GitDirectory),
            _ if self.private.contains(&path) => None,
            Reach::Unignored if !scan::is_cache(entry, name) && !self.rules.ignores(&path, true) => {
                Some(Reach::Unignored)
            }
            Reach::Unignored | Reach::TrackedOnly => self.tracked.contains(&path).then_some(Reach::TrackedOnly),
        }
    }

    fn includes(&self, entry: &fs::DirEntry, name: &OsStr, reach: Reach) -> bool {
        let spelt = name.to_string_lossy();
        let is_sample = ["example", "sample", "template"].iter().any(|ending| spelt.ends_with(ending));
        let is_secret = spelt.starts_with(".env.") && !is_sample;
        match reach {
            _ if name == ".env" || name == ".git" => false,
            Reach::GitDirectory => name == "config",
            Reach::Hooks => !is_sample,
            Reach::Unignored
                if !is_secret && !scan::is_cache(entry, name) && !self.rules.ignores(&entry.path(), false) =>
            {
                true
            }
            Reach::Unignored | Reach::TrackedOnly => self.tracked.contains(&entry.path()),
        }
    }

    /// Notes what a repository tracks, if its index has changed since we last looked.
    fn read_index(&mut self, repository: &Path) {
        let modified = fs::metadata(repository.join(".git/index")).and_then(|index| index.modified()).ok();
        if self.indexes.insert(repository.to_owned(), modified) == Some(modified) {
            return;
        }
        let listing = git_output(user_git(repository).args(["ls-files", "-z"])).unwrap_or_default();
        let mut last_folder = PathBuf::new();
        for name in listing.split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
            let file = repository.join(scan::path_from(name));
            if let Some(parent) = file.parent().filter(|parent| *parent != last_folder) {
                self.tracked.extend(parent.ancestors().map(Path::to_owned));
                last_folder = parent.to_owned();
            }
            self.tracked.insert(file);
        }
    }

    pub fn is_same(&self, a: u32, b: u32) -> io::Result<bool> {
        Ok(self.store.differences(a, b)?.is_empty())
    }

    pub fn changes(&self, from: u32, to: u32) -> io::Result<Vec<Change>> {
        Ok(self.store.differences(from, to)?.iter().map(Difference::change).collect())
    }

    /// Turns the workspace, which `current` has just recorded, into what it was at `round`.
    pub fn restore(&self, current: u32, round: u32) -> io::Result<()> {
        let differences = self.store.differences(current, round)?;
        let named = |path: &Path, error: io::Error| io::Error::other(format!("{}: {error}", path.display()));
        // Deletions go first: a link or file may stand where a folder was.
        for gone in differences.iter().filter(|difference| difference.target.is_none()) {
            fs::remove_file(self.root.join(&gone.path)).map_err(|error| named(&gone.path, error))?;
            let parents = gone.path.ancestors().skip(1).take_while(|folder| folder.file_name().is_some());
            let _ = parents.map(|folder| self.root.join(folder)).try_for_each(fs::remove_dir);
        }
        let mut objects = self.store.objects()?;
        for Difference { path, target, .. } in &differences {
            if let Some((kind, object)) = target {
                self.put_back(path, *kind, object, &mut objects).map_err(|error| named(path, error))?;
            }
        }
        Ok(())
    }

    fn put_back(&self, path: &Path, kind: Kind, object: &str, objects: &mut Objects) -> io::Result<()> {
        let path = self.root.join(path);
        let folder = path.parent().unwrap_or(&self.root);
        if super::resolve(&self.root, folder)? != folder {
            return Err(io::Error::other("a link stands where its folder was; remove the link and rewind again"));
        }
        fs::create_dir_all(folder)?;
        // An empty folder may have taken the file's name.
        let _ = fs::remove_dir(&path);
        if kind == Kind::Link {
            let mut target = Vec::new();
            objects.copy(object, &mut target)?;
            let _ = fs::remove_file(&path);
            return std::os::unix::fs::symlink(scan::path_from(&target), path);
        }
        let mode = fs::symlink_metadata(&path)
            .ok()
            .filter(fs::Metadata::is_file)
            .map_or(0o644, |old| old.permissions().mode());
        let mode = if kind == Kind::Executable { mode | (mode & 0o444) >> 2 } else { mode & !0o111 };
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        objects.copy(object, &mut file)?;
        file.flush()?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        file.persist(path)?;
        Ok(())
    }
}
