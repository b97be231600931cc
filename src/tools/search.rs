//! `glob` and `grep`, on ripgrep's crates.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use globset::{GlobBuilder, GlobMatcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks::Lossy};
use ignore::{DirEntry, WalkState};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Hidden;
use crate::{
    agent::{Context, Effect, Tool, ToolResult},
    disk, text, workspace,
};

const MOST_RESULTS: usize = 200;
const LONGEST_GLOB: usize = 2000;
const LONGEST_LINE: usize = 300;
/// A file with a longer line than this is searched only up to it.
const LINE_MEMORY: usize = 16 << 20;

/// The first results in sorted order, from threads that find them in any order.
#[derive(Default)]
struct Results(Mutex<BTreeSet<(PathBuf, u64, String)>>);

impl Results {
    fn add(&self, path: &Path, line: u64, text: String) {
        let mut results = self.0.lock();
        results.insert((path.to_owned(), line, text));
        if results.len() > MOST_RESULTS + 1 {
            results.pop_last();
        }
    }

    /// Whether it is too late in the order for anything at this place to be shown.
    fn is_past(&self, path: &Path, line: u64) -> bool {
        let results = self.0.lock();
        results.len() > MOST_RESULTS && results.last().is_some_and(|last| (path, line) > (last.0.as_path(), last.1))
    }

    fn report(self) -> String {
        let results = self.0.into_inner();
        let mut lines: Vec<_> =
            results.iter().take(MOST_RESULTS).map(|(path, _, text)| format!("{}{text}", path.display())).collect();
        if results.len() > MOST_RESULTS {
            lines.push(format!("[Only the first {MOST_RESULTS} are shown; narrow the search for the rest.]"));
        }
        if lines.is_empty() { "No matches.".into() } else { lines.join("\n") }
    }
}

/// Where a search looks.
struct Scope {
    /// The agent's folder, which results are relative to.
    root: PathBuf,
    start: PathBuf,
    hidden: Hidden,
}

/// A file that git wouldn't ignore.
struct Found<'a> {
    entry: &'a DirEntry,
    relative: &'a Path,
}

impl Scope {
    fn new(context: &Context, start: &str, hidden: &Hidden) -> Result<Self, String> {
        Ok(Self { root: context.folder(), start: context.resolve(start)?, hidden: hidden.clone() })
    }

    fn may_show(&self, file: &Found<'_>) -> bool {
        !(self.hidden)(file.entry.path(), &self.root)
    }

    /// Each thread makes a visitor of its own.
    fn search<V>(&self, visitor: impl Fn() -> V + Sync) -> String
    where
        V: FnMut(Found<'_>, &Results) + Send,
    {
        let results = Results::default();
        workspace::unignored(&self.start).build_parallel().run(|| {
            let mut visit = visitor();
            let results = &results;
            Box::new(move |entry| {
                let Ok(entry) = entry else { return WalkState::Continue };
                let relative = entry.path().strip_prefix(&self.root).unwrap_or(entry.path());
                if results.is_past(relative, 0) {
                    return WalkState::Skip;
                }
                if entry.file_type().is_some_and(|kind| !kind.is_dir()) {
                    visit(Found { entry: &entry, relative }, results);
                }
                WalkState::Continue
            })
        });
        results.report()
    }

    fn list(&self, pattern: &GlobMatcher) -> String {
        self.search(|| {
            |file: Found<'_>, results: &Results| {
                let matches = file.entry.path().strip_prefix(&self.start).is_ok_and(|path| pattern.is_match(path));
                if matches && self.may_show(&file) {
                    results.add(file.relative, 0, String::new());
                }
            }
        })
    }

    fn grep(&self, regex: &RegexMatcher, only: Option<&GlobMatcher>) -> io::Result<String> {
        fs::metadata(&self.start)?;
        Ok(self.search(|| {
            let regex = regex.clone();
            let mut searcher =
                SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).heap_limit(Some(LINE_MEMORY)).build();
            move |file: Found<'_>, results: &Results| {
                let is_regular = file.entry.file_type().is_some_and(|kind| kind.is_file());
                if !is_regular || only.is_some_and(|only| !only.is_match(file.relative)) || !self.may_show(&file) {
                    return;
                }
                let collect = Lossy(|number, line| {
                    let shown = text::head(line.trim_end(), LONGEST_LINE);
                    results.add(file.relative, number, format!(":{number}:{shown}"));
                    Ok(!results.is_past(file.relative, number + 1))
                });
                let _ = searcher.search_path(&regex, file.entry.path(), collect);
            }
        }))
    }
}

fn compile(pattern: &str) -> Result<GlobMatcher, String> {
    if pattern.len() > LONGEST_GLOB {
        return Err(format!("A glob may be {LONGEST_GLOB} bytes long at most; use a shorter one."));
    }
    let glob = GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true).build();
    Ok(glob.map_err(|error| error.to_string())?.compile_matcher())
}

pub struct Glob(pub Hidden);

#[derive(Deserialize, JsonSchema)]
pub struct GlobInput {
    pattern: String,
}

/// The folder before a pattern's first wildcard, and the rest.
fn split_pattern(pattern: &str) -> (&str, &str) {
    let wild = pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len());
    pattern.split_at(pattern[..wild].rfind('/').map_or(0, |slash| slash + 1))
}

impl Tool for Glob {
    type Input = GlobInput;
    const NAME: &'static str = "glob";
    const DESCRIPTION: &'static str = "List the files that match a pattern such as src/**/*.rs. Honours .gitignore.";

    fn effect(&self, input: GlobInput) -> Effect {
        Effect::Read(split_pattern(&input.pattern).0.to_owned())
    }

    async fn run(&self, input: GlobInput, _: &str, context: &Arc<Context>) -> ToolResult {
        let (folder, rest) = split_pattern(&input.pattern);
        let scope = Scope::new(context, folder, &self.0)?;
        let pattern = compile(rest)?;
        let listing = disk::blocking(move || Ok(scope.list(&pattern)));
        Ok(listing.await.map_err(|error| error.to_string())?.into())
    }
}

pub struct Grep(pub Hidden);

#[derive(Deserialize, JsonSchema)]
pub struct GrepInput {
    pattern: String,
    /// A file or folder
    path: Option<String>,
    /// Only these files, such as *.py
    glob: Option<String>,
}

impl Tool for Grep {
    type Input = GrepInput;
    const NAME: &'static str = "grep";
    const DESCRIPTION: &'static str =
        "Search file contents with a regular expression. Gives path:line:text. Honours .gitignore.";

    fn effect(&self, input: GrepInput) -> Effect {
        Effect::Read(input.path.unwrap_or_default())
    }

    async fn run(&self, input: GrepInput, _: &str, context: &Arc<Context>) -> ToolResult {
        let shown = input.path.unwrap_or_default();
        let scope = Scope::new(context, &shown, &self.0)?;
        let regex =
            RegexMatcherBuilder::new().multi_line(true).crlf(true).line_terminator(Some(b'\n')).build(&input.pattern);
        let regex = regex.map_err(|error| format!("Bad pattern: {error}"))?;
        let only = match input.glob.as_deref() {
            None | Some("") => None,
            Some(glob) => Some(compile(&format!("**/{}", glob.trim_start_matches("./")))?),
        };
        let listing = disk::blocking(move || scope.grep(&regex, only.as_ref()));
        Ok(listing.await.map_err(|error| format!("{shown}: {error}"))?.into())
    }
}
