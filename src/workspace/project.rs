//! A working folder, and what goalgate keeps for it.

use std::path::{Path, PathBuf};

use super::{SnapshotStore, Tree};
use crate::config::{Dirs, Settings};

/// What outlasts any one tree of files: trust, sessions, tasks, and one store of snapshots.
#[derive(Clone, Debug)]
pub struct Project {
    tree: Tree,
    data: PathBuf,
    dirs: Dirs,
}

impl Project {
    /// The project of the settings' working folder.
    pub fn of(settings: &Settings) -> Self {
        Self::at(&settings.folder, &settings.dirs)
    }

    pub(crate) fn at(folder: &Path, dirs: &Dirs) -> Self {
        Self { tree: Tree::new(folder), data: dirs.project(folder), dirs: dirs.clone() }
    }

    /// The user's own folder of files.
    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Where something of the project's, such as `tasks`, is kept.
    pub(crate) fn data(&self, name: &str) -> PathBuf {
        self.data.join(name)
    }

    /// Whether it is the home folder or one above it, which is far too much to take snapshots of.
    pub(crate) fn holds_home(&self) -> bool {
        self.dirs.home.canonicalize().is_ok_and(|home| home.starts_with(self.tree.root()))
            || self.tree.root().parent().is_none()
    }

    pub(crate) fn store(&self) -> SnapshotStore {
        SnapshotStore::of_project(&self.data)
    }

    /// goalgate's own folders, which no snapshot takes in should they lie inside the tree.
    pub(super) fn own_folders(&self) -> Vec<PathBuf> {
        [&self.dirs.data, &self.dirs.config].map(|own| own.canonicalize().unwrap_or(own.clone())).into()
    }
}
