//! Which files this session made itself, told by when they were born.

use std::{
    collections::BTreeSet,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use crate::{
    shell::{Script, expand},
    workspace::change_time,
};

pub const MADE_FILE: &str = "made.v1.json";

/// Stretches of time, in order and apart.
#[derive(Default, Serialize, Deserialize)]
pub struct Spells(Vec<RangeInclusive<SystemTime>>);

impl Spells {
    pub fn cover(&self, time: SystemTime) -> bool {
        self.0.get(self.0.partition_point(|spell| *spell.end() < time)).is_some_and(|spell| spell.contains(&time))
    }

    /// Adds one that ends now.
    pub fn add(&mut self, mut began: SystemTime) {
        while let Some(overlapping) = self.0.pop_if(|earlier| *earlier.end() >= began) {
            began = began.min(*overlapping.start());
        }
        self.0.push(began..=SystemTime::now());
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Made {
    /// When the worker's calls ran. A job that runs on beside the user isn't among them.
    pub calls: Spells,
    /// The user's files that a call has replaced, and so given a new birth time.
    replaced: BTreeSet<PathBuf>,
    /// Where the user's files have been moved to.
    moved_to: BTreeSet<PathBuf>,
    /// Files that a checkpoint held as they were, when a tool was last aimed at them.
    #[serde(skip)]
    restorable: BTreeSet<PathBuf>,
}

impl Made {
    /// A file that was only moved keeps its birth time. One that the user has edited since is theirs too.
    pub fn has(&self, path: &Path) -> bool {
        let Ok(file) = path.symlink_metadata() else { return false };
        !self.replaced.contains(path)
            && [file.created().ok(), change_time(&file)]
                .into_iter()
                .all(|time| time.is_some_and(|time| self.calls.cover(time)))
    }

    pub fn has_users_file_under(&self, folder: &Path) -> bool {
        self.moved_to.iter().any(|path| path.starts_with(folder) && path != folder)
    }

    /// Whether the file that a tool is aimed at may be written over unseen, since nothing of the user's would be lost.
    pub fn may_overwrite(&self, path: &Path) -> bool {
        self.restorable.contains(path) || self.has(path)
    }

    /// Call it before a file tool writes.
    pub fn aim_tool_at(&mut self, path: &Path, can_restore: bool) {
        self.aim_at(path);
        self.restorable.remove(path);
        self.restorable.extend(can_restore.then(|| path.to_owned()));
    }

    fn aim_at(&mut self, path: &Path) {
        if path.exists() && !self.has(path) {
            self.replaced.insert(path.to_owned());
        }
    }

    /// Call it before a line is run.
    pub fn aim_line(&mut self, line: &str, folder: &Path) {
        let script = Script::parse(line);
        for path in script.written_by_hand(folder).iter().filter_map(|pattern| expand(pattern)).flatten() {
            self.aim_at(&path);
        }
        for (command, folder) in script.placed(folder).into_iter().filter(|(command, _)| command.program() == "mv") {
            let mut operands: Vec<_> =
                command.arguments().filter(|word| !word.starts_with('-')).map(|word| folder.join(word)).collect();
            let target = operands.pop().unwrap_or_default();
            if operands.iter().any(|source| !self.has(source)) {
                self.replaced.insert(target.components().collect());
                self.moved_to.insert(if target.is_dir() { target.join("*") } else { target });
            }
        }
    }
}
