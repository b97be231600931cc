//! Hand edits to files that a fresh checkout wouldn't have: ignored ones, and installed packages.
//!
//! Only the paths that a call is aimed at are looked at, so nothing is scanned and a build never counts.

use std::{collections::BTreeMap, fs, path::Path, time::SystemTime};

use serde::{Deserialize, Serialize};

use super::exam::tools::KNOWN;
use crate::workspace::{self, change_time};

const MOST_FILES: usize = 5000;
const MOST_MATCHES: usize = 200;
/// A check may read these, but no fix lives in one.
const SCRATCH_EXTENSIONS: [&str; 5] = ["log", "out", "pid", "tmp", "bak"];

#[derive(Default, Serialize, Deserialize)]
pub struct HandEdits(BTreeMap<String, HandEdit>);

#[derive(Serialize, Deserialize)]
struct HandEdit {
    /// Its digest before the first edit; `None` if it wasn't there, and empty if it isn't known.
    before: Option<String>,
    /// When the last edit left it; `None` until that call has ended. A later write is a build's or an install's.
    left_at: Option<SystemTime>,
}

pub fn is_installed(path: &Path) -> bool {
    let path = path.to_string_lossy();
    KNOWN.package_folders.iter().any(|folder| path.contains(folder))
}

fn digest(path: &Path) -> Option<String> {
    if !path.is_dir() {
        return workspace::digest(path);
    }
    let files = ignore::WalkBuilder::new(path).standard_filters(false).sort_by_file_name(Ord::cmp).build().flatten();
    Some(
        files
            .take(MOST_MATCHES)
            .filter_map(|file| Some(workspace::digest(file.path())?.get(..8)?.to_owned()))
            .collect(),
    )
}

fn written_at(path: &Path) -> Option<SystemTime> {
    change_time(&fs::symlink_metadata(path).ok()?)
}

impl HandEdits {
    /// Call it before an edit. If that can't be made sure of, a write since `unwatched_since` may be the edit already.
    pub fn aim(&mut self, path: &Path, unwatched_since: Option<SystemTime>) {
        let is_scratch =
            path.extension().is_some_and(|extension| SCRATCH_EXTENSIONS.iter().any(|scratch| extension == *scratch));
        if !is_scratch && self.0.len() < MOST_FILES && (is_installed(path) || !path.is_dir()) {
            let edit = self.0.entry(path.to_string_lossy().into_owned());
            let before = || match unwatched_since.filter(|since| written_at(path) >= Some(*since)) {
                Some(since) => {
                    path.metadata().and_then(|file| file.created()).is_ok_and(|born| born < since).then(String::new)
                }
                None => digest(path),
            };
            edit.or_insert_with(|| HandEdit { before: before(), left_at: None }).left_at = None;
        }
    }

    pub fn is_any_open(&self) -> bool {
        self.0.values().any(|edit| edit.left_at.is_none())
    }

    /// Call it when no call is running.
    pub fn close(&mut self) {
        for (path, edit) in &mut self.0 {
            edit.left_at.get_or_insert_with(|| written_at(Path::new(path)).unwrap_or(SystemTime::UNIX_EPOCH));
        }
    }

    /// Those that are still as a hand left them, and not as they were.
    pub fn left_changed(&self) -> impl Iterator<Item = &Path> {
        let is_changed = |(path, edit): &(&Path, &HandEdit)| {
            let is_as_left = edit.left_at.is_none_or(|left| written_at(path) == Some(left));
            (edit.before.is_some() || is_installed(path))
                && is_as_left
                && digest(path).is_some_and(|now| Some(now) != edit.before)
        };
        self.0.iter().map(|(path, edit)| (Path::new(path), edit)).filter(is_changed).map(|(path, _)| path)
    }
}
