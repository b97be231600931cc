//! The user's files: resolving paths, writing safely, snapshots and protection.

pub mod git;
mod protect;
mod rules;
mod scan;
mod snapshot;
mod store;
mod walk;

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

pub use protect::{Author, Protected, ProtectedSet};
pub use snapshot::{Change, ChangeKind, Snapshots};
pub use store::Store;

const MOST_LINKS: u32 = 40;

/// Where `path` really leads from `base`, following links, whether or not anything is there yet.
pub fn resolve(base: &Path, path: &Path) -> io::Result<PathBuf> {
    let mut resolved = base.to_owned();
    follow(&mut resolved, path, &mut 0)?;
    Ok(resolved)
}

fn follow(resolved: &mut PathBuf, path: &Path, links: &mut u32) -> io::Result<()> {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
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

/// Replaces a file in one step, making its parents and keeping its mode. `path` must be resolved.
pub fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().ok_or_else(|| io::Error::other("it is not a file"))?;
    fs::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    if let Ok(old) = fs::metadata(path) {
        use std::os::unix::fs::MetadataExt;
        // Only root can give a file away; for anyone else it is theirs already.
        let _ = std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(content)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}

/// A walk over what git wouldn't ignore, hidden files included, in a repository or not.
pub fn unignored(start: &Path) -> ignore::WalkBuilder {
    let mut walk = ignore::WalkBuilder::new(start);
    walk.hidden(false).require_git(false).filter_entry(|entry| entry.file_name() != ".git");
    walk
}

/// Runs slow file work off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
