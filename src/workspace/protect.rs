//! Files that must end as they began, compared by content. This needs no git.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    ProtectedSet,
    scan::{self, Kind, Stamp},
};
use crate::disk;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    Worker,
    /// It changed while no command was running.
    User,
    /// The same, and the user has been asked about it.
    UserWasAsked,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    /// Digests by path.
    baseline: BTreeMap<String, String>,
    /// What differs from the baseline: the digest now, if the file is there, and whose doing it is.
    deviations: BTreeMap<String, (Option<String>, Author)>,
}

/// A file as it was last read.
struct Seen {
    stamp: Stamp,
    digest: String,
    /// Whether the same stamp must mean the same content.
    is_reliable: bool,
}

pub struct Protected {
    set: ProtectedSet,
    file: PathBuf,
    record: Record,
    /// By their full paths, as of the last comparison; `None` before the first.
    seen: Option<HashMap<OsString, Seen>>,
}

impl Protected {
    const FILE: &str = "protected.v1.json";

    /// Takes the files as they are now for the baseline.
    pub fn begin(set: ProtectedSet, folder: &Path) -> io::Result<Self> {
        Self::begin_again(set, None, folder)
    }

    /// Goes on from a stored baseline.
    pub fn reopen(set: ProtectedSet, folder: &Path) -> io::Result<Self> {
        let file = folder.join(Self::FILE);
        Ok(Self { set, record: serde_json::from_slice(&fs::read(&file)?)?, file, seen: None })
    }

    /// For a file that the `earlier` globs covered too, what was recorded under them stands.
    pub fn begin_again(set: ProtectedSet, earlier: Option<&ProtectedSet>, folder: &Path) -> io::Result<Self> {
        let recorded = Self::reopen(set.clone(), folder).map(|before| before.record).unwrap_or_default();
        let mut this = Self { set, file: folder.join(Self::FILE), record: Record::default(), seen: None };
        this.refresh();
        let is_in_both = |path: &str| {
            earlier.into_iter().chain([&this.set]).filter(|set| set.contains(&set.root.join(path))).count() == 2
        };
        let new = this.digests().into_iter().filter(|(path, _)| !is_in_both(path));
        this.record = Record {
            baseline: new.chain(recorded.baseline.into_iter().filter(|(path, _)| is_in_both(path))).collect(),
            deviations: recorded.deviations.into_iter().filter(|(path, _)| is_in_both(path)).collect(),
        };
        this.save()?;
        // What was inherited may differ from what has just been seen.
        this.seen.take_if(|_| earlier.is_some());
        Ok(this)
    }

    fn save(&self) -> io::Result<()> {
        disk::write_private(&self.file, serde_json::to_vec(&self.record)?)
    }

    /// Reads the files that may have been written since the last look. Returns whether anything may differ from then.
    fn refresh(&mut self) -> bool {
        let now = SystemTime::now();
        let is_first_look = self.seen.is_none();
        let seen = self.seen.get_or_insert_default();
        let look = |path: PathBuf| {
            let known = seen.get(path.as_os_str());
            if known.is_none() && !self.set.contains(&path) {
                return None;
            }
            let stamp = Stamp::at(&path)?;
            let is_untouched = known.is_some_and(|known| known.is_reliable && known.stamp == stamp);
            let reading = (!is_untouched).then(|| Seen::read(&path, stamp, now));
            Some((path.into_os_string(), reading))
        };
        let found: Vec<_> = self.set.candidates().collect::<Vec<_>>().into_par_iter().filter_map(look).collect();
        if !is_first_look && found.len() == seen.len() && found.iter().all(|(_, reading)| reading.is_none()) {
            return false;
        }
        let keep = |(path, reading): (OsString, Option<Seen>)| {
            let file = reading.or_else(|| seen.remove(&path))?;
            Some((path, file))
        };
        *seen = found.into_iter().filter_map(keep).collect();
        true
    }

    /// By their paths from the root.
    fn files(&self) -> impl Iterator<Item = (&Path, &Seen)> {
        let files = self.seen.iter().flatten();
        files.filter_map(|(path, file)| Some((Path::new(path).strip_prefix(&self.set.root).ok()?, file)))
    }

    fn digests(&self) -> BTreeMap<String, String> {
        self.files().map(|(path, file)| (path.to_string_lossy().into_owned(), file.digest.clone())).collect()
    }

    /// Compares the files with the baseline. What has changed since the last comparison is put down to `author`,
    /// which is asked once the files have been read, so that it knows of any command that began meanwhile.
    pub fn compare(&mut self, author: impl FnOnce() -> Author) -> io::Result<()> {
        if !self.refresh() {
            return Ok(());
        }
        let author = author();
        let now = self.digests();
        let Record { baseline, deviations } = &self.record;
        let differing = baseline.keys().chain(now.keys()).filter(|path| baseline.get(*path) != now.get(*path));
        let found: BTreeMap<_, _> = differing
            .map(|path| {
                let digest = now.get(path).cloned();
                // Once the worker has changed a file, a later edit doesn't make the whole change the user's.
                let earlier = deviations.get(path).filter(|(seen, by)| *seen == digest || *by == Author::Worker);
                (path.clone(), (digest, earlier.map_or(author, |(_, by)| *by)))
            })
            .collect();
        if found == *deviations {
            return Ok(());
        }
        self.record.deviations = found;
        self.save()
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.set.contains(path)
    }

    pub fn changed_by(&self, author: Author) -> Vec<String> {
        self.record.deviations.iter().filter(|(_, (_, by))| *by == author).map(|(path, _)| path.clone()).collect()
    }

    /// The user's own changes, which they are about to be asked about.
    pub fn ask_about_users_changes(&mut self) -> io::Result<Vec<String>> {
        if !self.changed_by(Author::User).is_empty() {
            let users = self.record.deviations.values_mut().filter(|(_, by)| *by == Author::User);
            for (_, by) in users {
                *by = Author::UserWasAsked;
            }
            self.save()?;
        }
        Ok(self.changed_by(Author::UserWasAsked))
    }

    /// As of the last comparison: the files that were written, and their folders that were moved, at or after
    /// `time`, even if put back since.
    pub fn written_since(&self, time: SystemTime) -> Vec<String> {
        let written = self.files().filter(|(_, file)| file.stamp.changed >= time).map(|(path, _)| path);
        let parents: HashSet<_> = self.files().filter_map(|(path, _)| path.parent()).collect();
        let mut folders: HashSet<_> =
            parents.into_iter().flat_map(Path::ancestors).filter(|folder| folder.file_name().is_some()).collect();
        // A new entry, such as a cache, changes both of a folder's times; a move changes only one.
        let was_moved = |folder: &fs::Metadata| {
            scan::change_time(folder) >= Some(time) && folder.modified().is_ok_and(|at| at < time)
        };
        folders.retain(|folder| fs::metadata(self.set.root.join(folder)).is_ok_and(|folder| was_moved(&folder)));
        let mut paths: Vec<_> = written.chain(folders).map(|path| path.to_string_lossy().into_owned()).collect();
        paths.sort();
        paths
    }

    /// Makes the changes that the user was asked about part of the baseline.
    pub fn accept_users_changes(&mut self) -> io::Result<()> {
        let accepted = self.changed_by(Author::UserWasAsked);
        if accepted.is_empty() {
            return Ok(());
        }
        for path in accepted {
            match self.record.deviations.remove(&path) {
                Some((Some(digest), _)) => self.record.baseline.insert(path, digest),
                _ => self.record.baseline.remove(&path),
            };
        }
        self.save()
    }
}

impl Seen {
    fn read(path: &Path, stamp: Stamp, now: SystemTime) -> Self {
        let digest = scan::digest_as(path, stamp.kind);
        // A link's stamp says nothing of the file behind it.
        Self { stamp, digest, is_reliable: stamp.is_settled(now) && stamp.kind != Kind::Link }
    }
}
