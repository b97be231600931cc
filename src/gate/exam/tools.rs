//! Which programs are test runners and linters, and which files are theirs. It is all data, in `assets/exams.json`.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{LazyLock, OnceLock},
};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex_lite::Regex;
use serde::Deserialize;

use crate::{goal::condition::CheckKind, shell::SimpleCommand, text};

pub static KNOWN: LazyLock<Known> = LazyLock::new(|| text::built_in(include_str!("../../../assets/exams.json")));

#[derive(Deserialize)]
pub struct Known {
    launchers: Vec<String>,
    pub test_files: Globs,
    pub data_extensions: Vec<String>,
    /// By extension: what in a new test file can change how the old ones run.
    pub takeovers: BTreeMap<String, Pattern>,
    pub package_folders: Vec<String>,
    pub tests: Family,
    pub lint: Family,
    pub suppressions: Vec<Suppression>,
}

/// Tools of one sort, and their settings.
#[derive(Deserialize)]
pub struct Family {
    tools: Vec<String>,
    #[serde(default)]
    type_checkers: Vec<String>,
    pub files: Globs,
    /// By a manifest's name.
    pub keys: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
pub struct Suppression {
    pub tools: Vec<String>,
    pub pattern: Pattern,
}

/// Globs that match at any depth. Like a [`Pattern`], they are compiled only if they are needed.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Globs(Vec<String>, #[serde(skip)] OnceLock<GlobSet>);

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Pattern(String, #[serde(skip)] OnceLock<Regex>);

impl Globs {
    #[expect(clippy::expect_used, reason = "the globs are built in, and the tests compile them all")]
    pub fn has(&self, path: &Path) -> bool {
        let compile = || {
            let mut set = GlobSetBuilder::new();
            for glob in &self.0 {
                set.add(
                    GlobBuilder::new(&format!("**/{glob}")).literal_separator(true).empty_alternates(true).build()?,
                );
            }
            set.build()
        };
        self.1.get_or_init(|| compile().expect("valid built-in globs")).is_match(path)
    }
}

impl Pattern {
    pub fn count(&self, source: &str) -> usize {
        self.1.get_or_init(|| text::pattern(&self.0)).find_iter(source).count()
    }
}

/// A command's words from the program that does the work: `pytest -q`, for `uv run python -m pytest -q`.
pub fn without_launchers(command: &SimpleCommand) -> Vec<&str> {
    let mut words: Vec<_> = command.words.iter().map(|word| word.text.as_str()).collect();
    loop {
        let program = program_of(&words);
        let is_launcher = |launcher: &&String| {
            let mut parts = launcher.split(' ');
            parts.next() == Some(program) && parts.next().is_none_or(|verb| words.get(1) == Some(&verb))
        };
        let runs_a_module =
            program.starts_with("python") && (words.contains(&"-m") || words.get(1) == Some(&"manage.py"));
        let skipped = match KNOWN.launchers.iter().find(is_launcher) {
            Some(launcher) => launcher.split(' ').count(),
            None if runs_a_module => words.iter().position(|word| *word == "-m").unwrap_or(1),
            None => return words,
        };
        let options = words[skipped..].iter().take_while(|word| word.starts_with('-') || word.contains('=')).count();
        words.drain(..skipped + options);
    }
}

pub fn program_of<'a>(words: &[&'a str]) -> &'a str {
    words.first().and_then(|word| word.rsplit('/').next()).unwrap_or_default()
}

/// The tool that these words run, and what kind of check it makes.
pub fn tool_of(words: &[&str]) -> Option<(&'static str, CheckKind)> {
    let families = [
        (&KNOWN.tests.tools, CheckKind::Tests),
        (&KNOWN.lint.tools, CheckKind::Lint),
        (&KNOWN.lint.type_checkers, CheckKind::Types),
    ];
    let is_run = |tool: &&String| {
        let mut parts = tool.split(' ');
        parts.next() == Some(program_of(words)) && parts.all(|part| words.contains(&part))
    };
    families.into_iter().find_map(|(tools, kind)| Some((tools.iter().find(is_run)?.as_str(), kind)))
}

/// What a script's or a target's name says that it checks.
pub fn kind_named(name: &str) -> Option<CheckKind> {
    name.to_lowercase().split(|c: char| !c.is_alphanumeric()).find_map(|word| match word {
        "test" | "tests" | "spec" | "specs" | "runtests" | "unittest" | "e2e" => Some(CheckKind::Tests),
        "lint" => Some(CheckKind::Lint),
        "typecheck" | "types" | "typing" => Some(CheckKind::Types),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_sorted_by_their_paths() {
        let sorts =
            |path| [&KNOWN.test_files, &KNOWN.tests.files, &KNOWN.lint.files].map(|globs| globs.has(Path::new(path)));
        for test in
            ["tests/data/a.csv", "pkg/a_test.go", "src/cart.spec.ts", "src/main/CartTest.java", "src/a/tests.rs"]
        {
            assert_eq!(sorts(test), [true, false, false], "{test}");
        }
        for code in ["src/spec.py", "spec/design.md", "contest.py", "src/testing.rs", "Cargo.toml"] {
            assert_eq!(sorts(code), [false; 3], "{code}");
        }
        assert_eq!([sorts("src/conftest.py"), sorts("ruff.toml")], [[false, true, false], [false, false, true]]);
    }

    #[test]
    fn no_pattern_matches_plain_code() {
        let patterns = KNOWN.takeovers.values().chain(KNOWN.suppressions.iter().map(|rule| &rule.pattern));
        assert_eq!(patterns.map(|pattern| pattern.count("total = add(1, 2)  # a comment\n")).sum::<usize>(), 0);
    }
}
