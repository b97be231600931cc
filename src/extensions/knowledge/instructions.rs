//! `AGENTS.md`, else `CLAUDE.md`, and `.claude/rules`: the user's own, then those from the repository's root down.

use std::{
    collections::BTreeSet,
    fmt::Write,
    path::{Path, PathBuf},
};

use globset::{Glob, GlobSet};
use serde::Deserialize;

use super::{Names, markdown_files, read_markdown};
use crate::{config::Settings, disk, text, workspace};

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
    seen: BTreeSet<PathBuf>,
    /// The rules that hold only for some files.
    pub(super) scoped: Vec<ScopedRule>,
    is_full: bool,
}

#[derive(Clone)]
pub(super) struct ScopedRule {
    pub file: PathBuf,
    /// The folder that its globs start from.
    pub root: PathBuf,
    pub globs: GlobSet,
}

#[derive(Default, Deserialize)]
struct RuleFields {
    paths: Option<Names>,
}

impl Instructions {
    pub fn read(settings: &Settings) -> Self {
        let (folder, config) = (&*settings.folder, &settings.dirs.config);
        let mut found = Self::default();
        found.add_folder(config, Path::new("/"));
        let top = workspace::git::top(folder).unwrap_or(folder);
        let upwards: Vec<_> = folder.ancestors().take_while(|above| above.starts_with(top)).collect();
        for folder in upwards.into_iter().rev() {
            found.add_folder(folder, top);
        }
        for root in &settings.roots {
            for file in markdown_files(&root.join(".claude/rules")) {
                found.add_rule(file, root, top);
            }
        }
        found
    }

    /// A rule whose `paths` can't be read holds everywhere.
    fn add_rule(&mut self, file: PathBuf, root: &Path, boundary: &Path) {
        let paths = read_markdown::<RuleFields>(&file).ok().and_then(|(fields, _)| fields.paths);
        let compile = |paths: Names| {
            let globs = paths.items().into_iter().map(|glob| Glob::new(glob.trim_start_matches("./")));
            GlobSet::new(globs.collect::<Result<Vec<_>, _>>().ok()?).ok()
        };
        match paths.and_then(compile) {
            Some(globs) => self.scoped.push(ScopedRule { file, root: root.to_owned(), globs }),
            None => self.add(&file, boundary, 0),
        }
    }

    pub(super) fn inventory(&self) -> Vec<(PathBuf, String)> {
        let scoped =
            self.scoped.iter().map(|rule| (rule.file.clone(), "instructions, for the files that it names".into()));
        self.seen.iter().map(|file| (file.clone(), "instructions".into())).chain(scoped).collect()
    }

    /// The same files as seen, and none of their text.
    pub(super) fn sequel(&self) -> Self {
        Self { seen: self.seen.clone(), scoped: self.scoped.clone(), ..Self::default() }
    }

    pub(super) fn add_folder(&mut self, folder: &Path, boundary: &Path) {
        let names: &[_] = if folder.join("AGENTS.md").is_file() {
            &["AGENTS.md", "CLAUDE.local.md"]
        } else {
            &["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"]
        };
        for name in names {
            self.add(&folder.join(name), boundary, 0);
        }
    }

    /// A project's link or `@import` must not send a file from outside it to the model.
    pub(super) fn add(&mut self, path: &Path, boundary: &Path, depth: usize) {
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
