//! `AGENTS.md`, else `CLAUDE.md`: the user's own, then those from the repository's root down.

use std::{
    collections::HashSet,
    fmt::Write,
    path::{Path, PathBuf},
};

use crate::{disk, text, workspace};

const LONGEST_FILE: usize = 40_000;
/// Bytes of all the files together.
const MOST_IN_ALL: usize = 200_000;
const DEEPEST_IMPORT: usize = 4;

#[derive(Default)]
pub struct Instructions {
    /// For the system prompt.
    pub text: String,
    /// What the user should be told.
    pub complaints: Vec<String>,
    seen: HashSet<PathBuf>,
    is_full: bool,
}

impl Instructions {
    pub fn read(folder: &Path, config: &Path) -> Self {
        let mut found = Self::default();
        found.add_folder(config, Path::new("/"));
        let top = workspace::git::top(folder).unwrap_or(folder);
        let upwards: Vec<_> = folder.ancestors().take_while(|above| above.starts_with(top)).collect();
        for folder in upwards.into_iter().rev() {
            found.add_folder(folder, top);
        }
        found
    }

    /// The same files as seen, and none of their text.
    pub(super) fn sequel(&self) -> Self {
        Self { seen: self.seen.clone(), ..Self::default() }
    }

    pub(super) fn add_folder(&mut self, folder: &Path, boundary: &Path) {
        let names: &[_] = if folder.join("AGENTS.md").is_file() {
            &["AGENTS.md"]
        } else {
            &["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"]
        };
        for name in names {
            self.add(&folder.join(name), boundary, 0);
        }
    }

    /// A project's link or `@import` must not send a file from outside it to the model.
    fn add(&mut self, path: &Path, boundary: &Path, depth: usize) {
        let Some(real) = path.canonicalize().ok().filter(|real| real.is_file() && !self.seen.contains(real)) else {
            return;
        };
        if !real.starts_with(boundary) || [path, &real].iter().any(|path| path.file_name().is_some_and(disk::is_dotenv))
        {
            let why = "it leads outside the repository, or to its keys.";
            return self.complaints.push(format!("{} is skipped: {why}", path.display()));
        }
        let content = match disk::read_optional(&real) {
            Ok(content) => text::with_lf(&content.unwrap_or_default()),
            Err(error) => return self.complaints.push(format!("{} is skipped: {error}", path.display())),
        };
        self.seen.insert(real);
        let kept = text::head(&content, LONGEST_FILE);
        if kept.len() < content.len() {
            self.complaints.push(format!("Only the first {LONGEST_FILE} characters of {} are used.", path.display()));
        }
        if self.text.len() + kept.len() > MOST_IN_ALL {
            if !std::mem::replace(&mut self.is_full, true) {
                let limit = format!("instructions and their imports may hold {} kB in all", MOST_IN_ALL / 1000);
                self.complaints.push(format!("{} is skipped, and any others that don't fit: {limit}.", path.display()));
            }
            return;
        }
        let _ = write!(self.text, "\n\nInstructions from {}:\n{}", path.display(), kept.trim());
        if depth == DEEPEST_IMPORT {
            return;
        }
        let prose = kept.split('`').step_by(2);
        for import in prose.flat_map(str::split_whitespace).filter_map(|word| word.strip_prefix('@')) {
            self.add(&path.with_file_name("").join(import), boundary, depth + 1);
        }
    }
}
