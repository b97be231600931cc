//! Starts a project's store from what git already holds, so that no committed file is read or compressed again.
//!
//! Git's objects are hard-linked, and so survive `git gc` and even `rm -rf .git`. Its index says which files they are.

use std::{
    collections::HashSet,
    fs, io,
    io::{Seek, Write},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rayon::prelude::*;

use super::{
    SnapshotId, SnapshotStore, git,
    scan::{self, Kind, Stamp},
    walk::Stamps,
};
use crate::disk;

/// For fewer files, reading them is quicker than asking git.
const SMALLEST_INDEX_BYTES: u64 = 20_000;
const UNFILTERED: &str = ":(attr:!filter !ident !working-tree-encoding)";
const UNCONVERTED: &str = ":(attr:!text !eol !crlf !filter !ident !working-tree-encoding)";

/// A file as the index has it.
struct Entry {
    path: PathBuf,
    object: String,
    /// `None` unless a file with this stamp must hold exactly that object's bytes.
    stamp: Option<Stamp>,
}

/// The index as a snapshot, with its files' stamps; `None` wherever that can't be had.
pub fn from_git(root: &Path, store: &SnapshotStore) -> Option<(SnapshotId, Stamps)> {
    let objects = git::common_directory(root)?.join("objects");
    let index = git::own_directory(root)?.join("index");
    let file = fs::metadata(&index)
        .ok()
        .filter(|index| index.len() >= SMALLEST_INDEX_BYTES && !objects.join("info/alternates").exists())?;
    // All is read from one copy, which can't change meanwhile.
    let scratch = tempfile::tempdir_in(store.folder()).ok()?;
    fs::copy(&index, scratch.path().join("index")).ok()?;
    let git = || {
        let mut git = git::command(root);
        git.env("GIT_INDEX_FILE", scratch.path().join("index")).env_remove("GIT_LITERAL_PATHSPECS");
        git
    };
    let ours = store.folder().join("objects");
    let (linked, entries) = rayon::join(|| link(&objects, &ours), || read_index(&git, file.modified()?));
    linked.ok()?;
    let prefix = format!("--prefix={}", root.strip_prefix(git::top(root)?).ok()?.display());
    let mut write_tree = git();
    write_tree
        .env("GIT_OBJECT_DIRECTORY", &ours)
        .args(["write-tree", "--missing-ok"])
        .args((!prefix.ends_with('=')).then_some(&prefix));
    let tree = String::from_utf8(git::output(&mut write_tree).ok()?).ok().filter(|tree| tree.trim().len() == 40)?;
    Some((
        SnapshotId(tree.trim().to_owned()),
        entries.ok()?.into_iter().map(|entry| (entry.path, entry.stamp)).collect(),
    ))
}

fn link(theirs: &Path, ours: &Path) -> io::Result<()> {
    let folders: Vec<_> =
        disk::entries(theirs).map(|entry| entry.file_name()).filter(|name| name.len() == 2 || name == "pack").collect();
    folders.par_iter().try_for_each(|folder| {
        fs::create_dir_all(ours.join(folder))?;
        let (from, to) = (fs::File::open(theirs.join(folder))?, fs::File::open(ours.join(folder))?);
        let is_object = |name: &str| name.len() == 38 || name.ends_with(".pack") || name.ends_with(".idx");
        for name in disk::entries(&theirs.join(folder))
            .map(|entry| entry.file_name())
            .filter(|name| name.to_str().is_some_and(is_object))
        {
            match rustix::fs::linkat(&from, &name, &to, &name, rustix::fs::AtFlags::empty()) {
                Ok(()) | Err(rustix::io::Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    })
}

fn read_index(git: &(impl Fn() -> std::process::Command + Sync), written: SystemTime) -> io::Result<Vec<Entry>> {
    let listing = git::output(git().args(["ls-files", "-z", "--stage", "--debug"]))?;
    let mut entries = Vec::new();
    let mut rest = &listing[..];
    while !rest.is_empty() {
        entries.push(next_entry(&mut rest, written).ok_or_else(|| io::Error::other("git's listing can't be read"))?);
    }
    // A checkout may have changed line ends, which changes the size, or run a filter, which needn't.
    let matching = |pathspec| git::list(git().args(["ls-files", "-z", pathspec])).map(HashSet::<PathBuf>::from_iter);
    let converts_all = git::output(git().args(["config", "core.autocrlf"])).is_ok_and(|value| value != b"false\n");
    let unconverted = if converts_all { HashSet::new() } else { matching(UNCONVERTED)? };
    let mut unsure: Vec<_> =
        entries.iter_mut().filter(|entry| entry.stamp.is_some() && !unconverted.contains(&entry.path)).collect();
    if !unsure.is_empty() {
        let unfiltered = matching(UNFILTERED)?;
        let mut objects = tempfile::tempfile()?;
        objects.write_all(unsure.iter().map(|entry| format!("{}\n", entry.object)).collect::<String>().as_bytes())?;
        objects.rewind()?;
        let sizes = git::output(git().args(["cat-file", "--buffer", "--batch-check=%(objectsize)"]).stdin(objects))?;
        let sizes = String::from_utf8_lossy(&sizes);
        let mut sizes = sizes.lines();
        for entry in &mut unsure {
            let size = sizes.next().and_then(|size| size.parse().ok());
            entry.stamp.take_if(|stamp| Some(stamp.size) != size || !unfiltered.contains(&entry.path));
        }
    }
    Ok(entries)
}

/// Reads `MODE OBJECT STAGE\tPATH\0`, and then five lines that hold its times, inode and size.
fn next_entry(rest: &mut &[u8], index_written: SystemTime) -> Option<Entry> {
    let (head, after) = rest.split_at(memchr::memchr(0, rest)?);
    let (details, after) = after.split_at(memchr::memchr_iter(b'\n', after).nth(4)? + 1);
    *rest = after;
    let (fields, path) = head.split_at(memchr::memchr(b'\t', head)?);
    let mut fields = str::from_utf8(fields).ok()?.split(' ');
    let (kind, object) = (Kind::of_git_mode(fields.next()?), fields.next()?.to_owned());
    let numbers: Vec<u64> =
        str::from_utf8(details).ok()?.split([' ', ':', '\t', '\n']).filter_map(|number| number.parse().ok()).collect();
    let [changed, changed_nanos, modified, modified_nanos, _device, inode, _user, _group, size, ..] = numbers[..]
    else {
        return None;
    };
    let time = |seconds, nanos| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds) + Duration::from_nanos(nanos);
    // A file that was written in the same tick as the index may have been written again since.
    let is_settled = time(modified, modified_nanos).max(time(changed, changed_nanos)) < index_written;
    let stamp =
        kind.filter(|_| is_settled).map(|kind| Stamp { kind, size, changed: time(changed, changed_nanos), inode });
    Some(Entry { path: scan::path_from(&path[1..]), object, stamp })
}
