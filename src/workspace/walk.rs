//! Finds which of a snapshot's files have changed since the last. The folders of one depth are read side by side.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    scan::{self, Stamp},
    selection::{Membership, Reach, Selection},
    shape::Shape,
};
use crate::disk;

const MOST_FILES: usize = 1_000_000;
const MOST_BYTES: u64 = 10 << 30;
/// An untracked file over this is watched, but not stored.
pub const LARGEST_UNTRACKED: u64 = 10 << 20;

/// One folder's files. A stamp is `None` if it was too fresh to rely on.
type Files = HashMap<OsString, Option<Stamp>>;

/// What a walk found, by folder.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stamps(HashMap<OsString, Files>);

impl Stamps {
    pub fn has(&self, path: &Path) -> bool {
        let folder = path.parent().and_then(|folder| self.0.get(folder.as_os_str()));
        folder.zip(path.file_name()).is_some_and(|(files, name)| files.contains_key(name))
    }
}

impl FromIterator<(PathBuf, Option<Stamp>)> for Stamps {
    fn from_iter<T: IntoIterator<Item = (PathBuf, Option<Stamp>)>>(files: T) -> Self {
        let mut stamps = Self::default();
        for (path, stamp) in files {
            if let Some((folder, name)) = path.parent().zip(path.file_name()) {
                stamps.0.entry(folder.into()).or_default().insert(name.to_owned(), stamp);
            }
        }
        stamps
    }
}

/// Where a walk's earlier stamps come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Earlier {
    /// The last walk by the same rules, so every file among them belongs.
    Own,
    /// Git's index, or another goal's walk.
    Borrowed,
}

/// A file that is new or has changed since the last walk.
pub struct Written {
    /// Its path in a snapshot.
    pub path: PathBuf,
    pub stamp: Stamp,
    pub is_too_large: bool,
}

/// One walk's findings.
pub struct Walk {
    started: SystemTime,
    pub stamps: Stamps,
    pub written: Vec<Written>,
    pub removed: Vec<PathBuf>,
    /// Python's cache folders.
    pub bytecode: Vec<PathBuf>,
    /// The `.env` files, which no snapshot holds.
    pub dotenvs: Vec<PathBuf>,
    /// The untracked files that are too large to store.
    pub too_large: Vec<PathBuf>,
    pub shape: Shape,
    /// When a file was last written or removed.
    pub newest_change: SystemTime,
    files: usize,
    bytes: u64,
}

/// A folder that is yet to be read.
struct Visit {
    path: PathBuf,
    on_disk: PathBuf,
    reach: Reach,
    before: Files,
}

/// A folder that has been read.
#[derive(Default)]
struct Listing {
    path: PathBuf,
    files: Files,
    bytes: u64,
    written: Vec<Written>,
    gone: Files,
    subfolders: Vec<(PathBuf, Reach)>,
    bytecode: Option<PathBuf>,
    dotenvs: Vec<PathBuf>,
    too_large: Vec<PathBuf>,
    exceptions: Vec<PathBuf>,
    shape: Shape,
}

impl Walk {
    pub fn over(selection: &mut Selection, mut before: Stamps, earlier: Earlier) -> io::Result<Self> {
        let started = SystemTime::now();
        let mut walk = Self {
            started,
            stamps: Stamps::default(),
            written: Vec::new(),
            removed: Vec::new(),
            bytecode: Vec::new(),
            dotenvs: Vec::new(),
            too_large: Vec::new(),
            shape: Shape::default(),
            newest_change: SystemTime::UNIX_EPOCH,
            files: 0,
            bytes: 0,
        };
        let mut level = vec![(PathBuf::new(), Reach::Unignored)];
        if selection.layout.outer_git.is_some() {
            level.push((".git".into(), Reach::GitDirectory));
        }
        while !level.is_empty() {
            let mut visits = Vec::new();
            for (path, reach) in level.drain(..) {
                let on_disk: PathBuf = selection.layout.locate(&path).components().collect();
                selection.enter(&on_disk);
                let before = before.0.remove(path.as_os_str()).unwrap_or_default();
                visits.push(Visit { path, on_disk, reach, before });
            }
            let listings: Vec<_> =
                visits.into_par_iter().map(|visit| visit.read(selection, earlier, started)).collect();
            for mut listing in listings {
                level.append(&mut listing.subfolders);
                walk.add(listing, selection)?;
            }
        }
        for (folder, files) in before.0 {
            walk.note_removed(Path::new(&folder), files, selection);
        }
        Ok(walk)
    }

    fn add(&mut self, listing: Listing, selection: &mut Selection) -> io::Result<()> {
        self.files += listing.files.len();
        self.bytes += listing.bytes;
        if self.files > MOST_FILES || self.bytes > MOST_BYTES {
            let limit = format!("{MOST_FILES} files or {} GiB", MOST_BYTES >> 30);
            return Err(io::Error::other(format!("the folder holds over {limit}")));
        }
        for file in &listing.written {
            self.newest_change = self.newest_change.max(file.stamp.changed);
        }
        selection.exceptions.extend(listing.exceptions.iter().map(|path| path.to_string_lossy().into_owned()));
        self.too_large.extend(listing.too_large);
        self.shape.modes.extend(listing.shape.modes);
        self.shape.empty_folders.extend(listing.shape.empty_folders);
        self.note_removed(&listing.path, listing.gone, selection);
        self.written.extend(listing.written);
        self.bytecode.extend(listing.bytecode);
        self.dotenvs.extend(listing.dotenvs);
        self.stamps.0.insert(listing.path.into(), listing.files);
        Ok(())
    }

    fn note_removed(&mut self, folder: &Path, gone: Files, selection: &Selection) {
        if gone.is_empty() {
            return;
        }
        self.removed.extend(gone.into_keys().map(|name| folder.join(name)));
        // A removal leaves its time on the nearest folder that is still there.
        let when =
            folder.ancestors().find_map(|folder| fs::metadata(selection.layout.locate(folder)).ok()?.modified().ok());
        self.newest_change = self.newest_change.max(when.unwrap_or(self.started));
    }
}

impl Visit {
    fn read(mut self, selection: &Selection, earlier: Earlier, now: SystemTime) -> Listing {
        let mut listing = Listing { files: Files::with_capacity(self.before.len()), ..Listing::default() };
        let mut is_empty = true;
        for entry in disk::entries(&self.on_disk) {
            is_empty = false;
            let name = entry.file_name();
            if scan::is_folder(&entry) {
                if name == "__pycache__" {
                    listing.bytecode = Some(entry.path());
                }
                if let Some(reach) = selection.reach_into(&entry, &name, self.reach) {
                    let path = self.path.join(name);
                    entry.metadata().iter().for_each(|folder| listing.note_mode(|| path.clone(), folder));
                    listing.subfolders.push((path, reach));
                }
                continue;
            }
            let path = || self.path.join(&name);
            let is_known = earlier == Earlier::Own && self.before.contains_key(&name);
            match if is_known { Membership::In } else { selection.membership(&entry, &path(), self.reach) } {
                Membership::In => {}
                Membership::InByException => listing.exceptions.push(path()),
                Membership::Out => {
                    listing.dotenvs.extend(disk::is_dotenv(&name).then(path));
                    continue;
                }
            }
            let Some((stamp, metadata)) =
                entry.metadata().ok().and_then(|metadata| Stamp::of(&metadata).zip(Some(metadata)))
            else {
                continue;
            };
            let is_too_large = stamp.size > LARGEST_UNTRACKED && !selection.is_tracked(&entry.path());
            // What changed under another's eyes is news to us.
            let is_news = earlier == Earlier::Borrowed && selection.began.is_some_and(|began| stamp.changed >= began);
            if self.before.remove(&name).flatten() != Some(stamp) || is_news {
                listing.written.push(Written { path: path(), stamp, is_too_large });
            }
            listing.note_mode(path, &metadata);
            listing.too_large.extend(is_too_large.then(path));
            listing.bytes += if is_too_large { 0 } else { stamp.size };
            listing.files.insert(name, stamp.is_settled(now).then_some(stamp));
        }
        if is_empty && self.reach == Reach::Unignored {
            listing.shape.empty_folders.insert(self.path.to_string_lossy().into_owned());
        }
        Listing { path: self.path, gone: self.before, ..listing }
    }
}

impl Listing {
    fn note_mode(&mut self, path: impl FnOnce() -> PathBuf, metadata: &fs::Metadata) {
        let mode = metadata.permissions().mode() & 0o7777;
        if !metadata.is_symlink() && !self.shape.is_usual(mode) {
            self.shape.modes.insert(path().to_string_lossy().into_owned(), mode);
        }
    }
}
