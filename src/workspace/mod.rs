//! The user's files: projects, trees, snapshots and protection.

mod base;
mod borrow;
mod change;
mod detour;
pub(crate) mod git;
mod objects;
mod project;
mod protect;
mod protected_set;
mod rules;
mod scan;
mod selection;
mod shape;
mod snapshot;
mod store;
mod switch;
mod tree;
mod walk;

use std::{
    fs, io,
    path::{Component, Path, PathBuf},
};

pub(crate) use base::Base;
pub use change::{Change, ChangeKind, Diffstat};
pub(crate) use detour::Detour;
pub(crate) use objects::Objects;
pub use project::Project;
pub(crate) use protect::{Author, Protected};
pub(crate) use protected_set::ProtectedSet;
pub(crate) use scan::{Kind, change_time, digest, file_time_now, is_cache, is_lock_file, next_file_time};
pub(crate) use snapshot::{Restore, Snapshots};
pub(crate) use store::{Difference, Edit, SnapshotId, SnapshotStore, Version};
pub(crate) use switch::{Purpose, Switch};
pub use tree::Tree;

const MOST_LINKS: u32 = 40;

/// Where `path` really leads from `base`, following links, whether or not anything is there yet.
pub(crate) fn resolve(base: &Path, path: &Path) -> io::Result<PathBuf> {
    let mut resolved = base.to_owned();
    follow(&mut resolved, path, &mut 0)?;
    Ok(resolved)
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut u32) -> io::Result<()> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => {
                resolved.pop();
            }
            _ => {
                resolved.push(part);
                if let Ok(target) = fs::read_link(&resolved) {
                    *links += 1;
                    if *links > MOST_LINKS {
                        return Err(io::Error::other("its links form a loop"));
                    }
                    resolved.pop();
                    follow(resolved, &target, links)?;
                }
            }
        }
    }
    Ok(())
}

/// A walk over what git wouldn't ignore, hidden files included, in a repository or not.
pub(crate) fn unignored(start: &Path) -> ignore::WalkBuilder {
    let mut walk = ignore::WalkBuilder::new(start);
    // Where git isn't required, the crate reads `.gitignore` files above a repository's top, as git never does.
    walk.hidden(false).require_git(git::top(start).is_some()).filter_entry(|entry| entry.file_name() != ".git");
    walk
}

/// The version of git that snapshots would be taken with.
pub fn git_version() -> io::Result<String> {
    git::line(git::command(Path::new("/")).arg("--version"))
}
