//! The files that `--protect` names.

use std::{
    fs::DirEntry,
    iter,
    path::{Path, PathBuf},
    slice,
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::scan::{self, Stamp};
use crate::disk;

/// The files that some globs name, in gitignore syntax.
#[derive(Clone)]
pub struct ProtectedSet {
    pub(super) root: PathBuf,
    matcher: Gitignore,
    /// The paths that the globs can't reach beyond. The empty path is the whole workspace.
    starts: Vec<PathBuf>,
}

impl ProtectedSet {
    pub fn new(root: &Path, globs: &[String]) -> Result<Self, String> {
        let mut builder = GitignoreBuilder::new(root);
        let mut starts = Vec::new();
        for glob in globs {
            let line = glob.strip_prefix("./").map_or_else(|| glob.replacen("!./", "!/", 1), |rest| format!("/{rest}"));
            builder.add_line(None, &line).map_err(|error| format!("--protect {glob}: {error}"))?;
            if !line.starts_with('!') {
                let anchored = line.trim_end_matches('/').contains('/');
                let literal = line.split('/').take_while(|part| anchored && !part.contains(['*', '?', '[', '{', '\\']));
                starts.push(literal.filter(|part| !part.is_empty()).collect());
            }
        }
        Ok(Self { root: root.to_owned(), matcher: builder.build().map_err(|error| error.to_string())?, starts })
    }

    /// Refuses a glob that protects nothing, since that is surely a typing mistake.
    pub fn validate(root: &Path, globs: &[String]) -> Result<(), String> {
        let is_empty = |globs: &[String]| {
            Self::new(root, globs)
                .map(|set| !set.candidates().any(|path| set.contains(&path) && Stamp::at(&path).is_some()))
        };
        for glob in globs.iter().filter(|glob| !glob.starts_with('!')) {
            if is_empty(slice::from_ref(glob))? {
                return Err(format!("--protect {glob} matches no file; give a path relative to {}", root.display()));
            }
        }
        if !globs.is_empty() && is_empty(globs)? {
            return Err("the --protect globs together match no file; a `!` only takes away from another glob".into());
        }
        Ok(())
    }

    pub fn contains(&self, path: &Path) -> bool {
        path.strip_prefix(&self.root)
            .is_ok_and(|path| self.matcher.matched_path_or_any_parents(path, false).is_ignore())
    }

    /// A protected link to a folder of the workspace. One inside another isn't followed, so there are no circles.
    fn is_link_to_follow(&self, entry: &DirEntry, path: &Path) -> bool {
        let is_first = |folder: &Path| folder.canonicalize().is_ok_and(|real| real == folder);
        entry.file_type().is_ok_and(|kind| kind.is_symlink())
            && self.contains(path)
            && path.parent().is_some_and(is_first)
            && path
                .canonicalize()
                .is_ok_and(|real| real.is_dir() && real.starts_with(&self.root) && !path.starts_with(real))
    }

    /// Every path within the globs' reach, found lazily and without a look at any file.
    pub(super) fn candidates(&self) -> impl Iterator<Item = PathBuf> {
        let mut folders = vec![self.root.clone()];
        let listings = iter::from_fn(move || Some(self.list(&folders.pop()?, &mut folders)));
        listings.flatten()
    }

    fn list(&self, folder: &Path, subfolders: &mut Vec<PathBuf>) -> Vec<PathBuf> {
        let relative = folder.strip_prefix(&self.root).unwrap_or(folder);
        let is_in_reach = self.starts.iter().any(|start| relative.starts_with(start));
        // What a glob names outright counts even if it is a cache or a link.
        let named: Vec<_> =
            self.starts.iter().filter_map(|start| start.strip_prefix(relative).ok()?.iter().next()).collect();
        let mut found = Vec::new();
        for entry in disk::entries(folder) {
            let name = entry.file_name();
            let is_named = named.contains(&name.as_os_str());
            if !is_named && (!is_in_reach || name == ".git" || scan::is_cache(&entry.path())) {
                continue;
            }
            let path = entry.path();
            if scan::is_folder(&entry) || (is_named && path.is_dir()) || self.is_link_to_follow(&entry, &path) {
                subfolders.push(path.clone());
            }
            found.push(path);
        }
        found
    }
}
