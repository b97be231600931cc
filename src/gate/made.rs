//! Which files this session made itself, told by when they were born.

use std::{
    collections::BTreeSet,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::shell::{Script, expand};

#[derive(Default)]
pub struct Made {
    /// When calls ran, in order.
    calls: Vec<RangeInclusive<SystemTime>>,
    /// The user's files that a call has replaced, and so given a new birth time.
    replaced: BTreeSet<PathBuf>,
    /// Where the user's files have been moved to.
    moved_to: BTreeSet<PathBuf>,
    /// Files that a checkpoint held as they were, when a tool was last aimed at them.
    restorable: BTreeSet<PathBuf>,
}

impl Made {
    /// A file that was only moved keeps its birth time. One that the user has edited since is theirs too.
    pub fn has(&self, path: &Path) -> bool {
        let is_in_a_call = |time| {
            self.calls
                .get(self.calls.partition_point(|call| *call.end() < time))
                .is_some_and(|call| call.contains(&time))
        };
        let Ok(file) = path.symlink_metadata() else { return false };
        !self.replaced.contains(path)
            && [file.created(), file.modified()].into_iter().all(|time| time.is_ok_and(is_in_a_call))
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

    /// A call that began at this time has ended.
    pub fn note_call(&mut self, mut began: SystemTime) {
        while let Some(overlapping) = self.calls.pop_if(|earlier| *earlier.end() >= began) {
            began = began.min(*overlapping.start());
        }
        self.calls.push(began..=SystemTime::now());
    }
}
