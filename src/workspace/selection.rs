//! Which files belong in a snapshot.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ffi::OsStr,
    fs::{self, DirEntry},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{Project, git, rules::IgnoreRules, scan, tree::Layout};
use crate::disk;

/// Which of a folder's entries belong.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Unignored,
    TrackedOnly,
    GitDirectory,
    /// `.git/modules`, and the submodules' git directories in it.
    Modules,
    Hooks,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Membership {
    Out,
    In,
    /// The rules would leave it out, but it is tracked at round 0.
    InByException,
}

#[derive(Default)]
pub struct Selection {
    pub layout: Layout,
    /// goalgate's own folders, which are left out should they lie inside the workspace.
    own: Vec<PathBuf>,
    pub rules: IgnoreRules,
    /// Files that were tracked at round 0 though the rules would leave them out.
    pub exceptions: BTreeSet<String>,
    /// `None` during round 0.
    pub began: Option<SystemTime>,
    /// What the repositories track, and the folders on the way.
    tracked: HashSet<PathBuf>,
    /// When each repository's index was last read.
    indexes: HashMap<PathBuf, Option<SystemTime>>,
}

impl Selection {
    pub fn new(project: &Project) -> Self {
        Self { layout: Layout::of(project.tree()), own: project.own_folders(), ..Self::default() }
    }

    pub fn is_tracked(&self, path: &Path) -> bool {
        self.tracked.contains(path)
    }

    /// Whether the rules leave out this file, or a folder on the way to it.
    pub fn ignores(&self, stored: &Path) -> bool {
        let mut parts =
            stored.ancestors().filter(|part| part.file_name().is_some()).map(|part| self.layout.root.join(part));
        !stored.starts_with(".git")
            && parts.any(|part| scan::is_cache(&part) || self.rules.ignores(&part, part.is_dir()))
    }

    /// Lets a file in against the rules.
    pub fn admit(&mut self, stored: &str) {
        self.tracked.extend(self.layout.root.join(stored).ancestors().skip(1).map(Path::to_owned));
        self.exceptions.insert(stored.to_owned());
    }

    /// Takes in what a folder says about the entries below it. Call it before asking about them.
    pub fn enter(&mut self, folder: &Path) {
        if self.began.is_none() {
            self.rules.learn(folder, &self.layout.root);
        }
        if folder == self.layout.root || folder.join(".git").exists() {
            self.read_index(folder);
        }
    }

    /// How much of a subfolder belongs; `None` if nothing does.
    pub fn reach_into(&self, entry: &DirEntry, name: &OsStr, reach: Reach) -> Option<Reach> {
        let path = entry.path();
        match reach {
            Reach::Hooks => Some(Reach::Hooks),
            Reach::GitDirectory | Reach::Modules if name == "hooks" => Some(Reach::Hooks),
            Reach::GitDirectory => (name == "modules").then_some(Reach::Modules),
            Reach::Modules => Some(if path.join("HEAD").exists() { Reach::GitDirectory } else { Reach::Modules }),
            _ if name == ".git" => Some(Reach::GitDirectory),
            _ if self.own.contains(&path) => None,
            Reach::Unignored if !scan::is_cache(&entry.path()) && !self.rules.ignores(&path, true) => {
                Some(Reach::Unignored)
            }
            Reach::Unignored | Reach::TrackedOnly => self.is_tracked(&path).then_some(Reach::TrackedOnly),
        }
    }

    /// Whether a file belongs. `stored` is the path that it would have in a snapshot.
    pub fn membership(&self, entry: &DirEntry, stored: &Path, reach: Reach) -> Membership {
        let name = stored.file_name().unwrap_or_default();
        let is_left_out =
            || disk::is_dotenv(name) || scan::is_cache(&entry.path()) || self.rules.ignores(&entry.path(), false);
        let belongs = match reach {
            _ if name == ".env" || stored == Path::new(".git") => false,
            // A submodule's link to its repository.
            _ if name == ".git" => true,
            Reach::GitDirectory | Reach::Modules => name == "config",
            Reach::Hooks => !disk::is_sample(name),
            Reach::Unignored if !is_left_out() => true,
            Reach::Unignored | Reach::TrackedOnly => return self.membership_against_the_rules(entry, stored),
        };
        if belongs { Membership::In } else { Membership::Out }
    }

    fn membership_against_the_rules(&self, entry: &DirEntry, stored: &Path) -> Membership {
        let is_tracked = self.is_tracked(&entry.path());
        // An old ignored file that is tracked later would look new, and a rewind would delete it.
        let is_new = || entry.metadata().and_then(|file| file.created()).ok() > self.began;
        if is_tracked && self.began.is_none() {
            Membership::InByException
        } else if self.exceptions.contains(&*stored.to_string_lossy()) || (is_tracked && is_new()) {
            Membership::In
        } else {
            Membership::Out
        }
    }

    /// Notes what a repository tracks, if its index has changed since we last looked.
    fn read_index(&mut self, repository: &Path) {
        let modified =
            git::own_directory(repository).and_then(|git| fs::metadata(git.join("index")).ok()?.modified().ok());
        if self.indexes.insert(repository.to_owned(), modified).flatten() == modified {
            return;
        }
        let listing = git::list(git::command(repository).args(["ls-files", "-z"])).unwrap_or_default();
        let mut last_folder = PathBuf::new();
        for name in listing {
            let file = repository.join(name);
            if let Some(parent) = file.parent().filter(|parent| *parent != last_folder) {
                self.tracked.extend(parent.ancestors().map(Path::to_owned));
                last_folder = parent.to_owned();
            }
            self.tracked.insert(file);
        }
    }
}
