//! A folder of files that an agent works in.

use std::path::{Path, PathBuf};

use super::git;
use crate::disk;

/// A folder of files: a project's own, or a worktree that a task is bound to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tree {
    root: PathBuf,
    worktree: Option<String>,
}

impl Tree {
    /// The tree at `root`, which must have no link in it.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), worktree: None }
    }

    pub(crate) fn of_worktree(name: &str, root: PathBuf) -> Self {
        Self { root, worktree: Some(name.to_owned()) }
    }

    /// Its folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Its name, if it is a worktree. What happens there is no evidence about the project's own tree.
    pub fn worktree(&self) -> Option<&str> {
        self.worktree.as_deref()
    }

    /// The branch that is checked out, read without starting git.
    pub fn branch(&self) -> Option<String> {
        git::branch(&self.root)
    }

    /// The files that git wouldn't ignore, relative to the root.
    pub fn files(&self) -> impl Iterator<Item = String> {
        let entries = super::unignored(&self.root).build().flatten();
        let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
        files.filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_str()?.to_owned()))
    }
}

/// Where a snapshot's paths are on disk.
#[derive(Clone, Default)]
pub struct Layout {
    pub root: PathBuf,
    /// The git directory, if it isn't `.git` in the root. Its hooks and config are listed as if it were.
    pub outer_git: Option<PathBuf>,
}

impl Layout {
    pub fn of(tree: &Tree) -> Self {
        let outer_git = git::common_directory(&tree.root).filter(|git| *git != tree.root.join(".git"));
        Self { root: tree.root.clone(), outer_git }
    }

    /// Whether other folders work with the same hooks and config, which are then not this tree's to put back.
    pub fn shares_git(&self) -> bool {
        self.outer_git.is_some() || disk::entries(&self.root.join(".git/worktrees")).next().is_some()
    }

    pub fn locate(&self, path: &Path) -> PathBuf {
        match (&self.outer_git, path.strip_prefix(".git")) {
            (Some(git), Ok(inside)) => git.join(inside),
            _ => self.root.join(path),
        }
    }
}
