//! A check's exam: what decides whether it passes, as opposed to the code under test.
//!
//! It is found by following the check through the scripts of round 0, down to the tools that they run.

mod braces;
mod changes;
mod regions;
pub mod scripts;
pub mod tools;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::{Path, PathBuf},
};

pub use changes::{Comparison, Replay};
use tools::{KNOWN, kind_named, program_of, tool_of, without_launchers};

use crate::{
    goal::condition::CheckKind,
    shell::{Script, without_dots},
};

const MOST_SCRIPTS: usize = 200;
const INTERPRETERS: [&str; 12] =
    ["sh", "bash", "dash", "zsh", "source", ".", "python", "python3", "node", "tsx", "ruby", "perl"];
/// Stands for the tree's root, so that `..` has somewhere to go.
const ROOT: &str = "/(root)";

#[derive(Debug, Default, PartialEq)]
pub struct Exam {
    pub runs_tests: bool,
    /// The linters, formatters and type checkers that it runs.
    pub linters: BTreeSet<&'static str>,
    /// The scripts that lead to those, by their file.
    scripts: BTreeMap<PathBuf, ScriptPart>,
    /// Scripts that it runs in every package of a workspace.
    in_every_package: Vec<String>,
    /// Files that its commands name.
    named: BTreeSet<PathBuf>,
    /// Those among them that are given as a tool's settings.
    settings: BTreeSet<PathBuf>,
}

#[derive(Debug, PartialEq)]
enum ScriptPart {
    Whole,
    PackageScripts(Vec<String>),
    Rules(Vec<String>),
}

struct Follower<R> {
    exam: Exam,
    /// Gives a file as it was at round 0.
    read: R,
    /// Scripts that have been followed, and whether each leads to a tool.
    seen: BTreeMap<(PathBuf, String), bool>,
    /// Whether the line gives a score, and isn't a check.
    is_metric: bool,
    /// Whether the next script is the one that prints that score.
    prints_score: bool,
}

impl Exam {
    pub fn of(check: &str, read: impl FnMut(&Path) -> Option<String>) -> Self {
        let mut follower =
            Follower { exam: Self::default(), read, seen: BTreeMap::new(), is_metric: false, prints_score: false };
        follower.line(check, Path::new(ROOT));
        let exam = follower.exam;
        // A script that is there to check, and runs no tool that we know, runs tests in a way of its own.
        Self { runs_tests: exam.runs_tests || (exam.linters.is_empty() && !exam.scripts.is_empty()), ..exam }
    }

    /// The scripts that take a score: those named as benchmarks, and the one that prints it. A program that is only
    /// timed is the work.
    pub fn of_metric(line: &str, is_timed: bool, read: impl FnMut(&Path) -> Option<String>) -> Self {
        let mut follower =
            Follower { exam: Self::default(), read, seen: BTreeMap::new(), is_metric: true, prints_score: false };
        let script = Script::parse(line);
        let commands = script.placed(Path::new(ROOT));
        for (number, (command, folder)) in (1..).zip(&commands) {
            follower.prints_score = !is_timed && number == commands.len();
            follower.command(&without_launchers(command), folder);
        }
        follower.exam
    }
}

fn is_named_as_a_benchmark(name: &str) -> bool {
    let name = name.to_lowercase();
    let mut words = name.split(|c: char| !c.is_alphabetic());
    words.any(|word| word.starts_with("bench") || matches!(word, "perf" | "measure" | "score" | "timing" | "coverage"))
}

fn in_tree(folder: &Path, path: &str) -> Option<PathBuf> {
    Some(without_dots(&folder.join(path)).strip_prefix(ROOT).ok()?.to_owned())
}

/// Whether a script of this name is there to check, whatever it runs.
fn is_named_as_a_check(name: &str) -> bool {
    let mut words = name.split(|c: char| !c.is_alphanumeric());
    kind_named(name).is_some() || words.any(|word| matches!(word, "ci" | "check" | "checks" | "verify"))
}

/// Each method returns whether what it follows is a check in its own right. A build script is the work, and isn't.
impl<R: FnMut(&Path) -> Option<String>> Follower<R> {
    fn line(&mut self, line: &str, folder: &Path) -> bool {
        let script = Script::parse(line);
        let commands = script.placed(folder);
        commands.iter().fold(false, |any, (command, folder)| self.command(&without_launchers(command), folder) | any)
    }

    fn command(&mut self, words: &[&str], folder: &Path) -> bool {
        let value_of = |options: &[&str]| {
            let mut pairs = words.iter().zip(words.iter().skip(1).chain([&""]));
            pairs.find_map(|(word, next)| match word.split_once('=') {
                Some((option, value)) => options.contains(&option).then_some(value),
                None => options.contains(word).then_some(*next),
            })
        };
        let elsewhere = value_of(&["-C", "--prefix", "--cwd", "--dir"]);
        let words: Vec<_> = words.iter().copied().filter(|word| Some(*word) != elsewhere).collect();
        let folder = &folder.join(elsewhere.unwrap_or_default());
        let operands: Vec<_> =
            words.iter().skip(1).copied().filter(|word| !word.starts_with('-') && !word.contains('=')).collect();
        self.exam.named.extend(operands.iter().filter_map(|word| in_tree(folder, word.split("::").next()?)));

        if let Some((tool, kind)) = tool_of(&words) {
            let settings =
                value_of(&["-c", "--config", "--config-file", "--rcfile", "--project", "--require", "--ignore-path"]);
            self.exam.settings.extend(settings.and_then(|path| in_tree(folder, path)));
            self.exam.runs_tests |= kind == CheckKind::Tests;
            self.exam.linters.extend((kind != CheckKind::Tests).then_some(tool));
            return true;
        }
        let is_everywhere = words.iter().any(|word| {
            matches!(*word, "--workspaces" | "-ws" | "-r" | "--recursive" | "workspaces" | "turbo" | "lerna")
        });
        if is_everywhere && matches!(program_of(&words), "npm" | "yarn" | "pnpm" | "turbo" | "lerna") {
            let checks: Vec<_> =
                operands.iter().filter(|name| is_named_as_a_check(name)).map(|name| (*name).to_owned()).collect();
            self.exam.runs_tests |= !checks.is_empty();
            self.exam.in_every_package.extend(checks);
            return self.exam.runs_tests;
        }
        match (program_of(&words), scripts::package_script(&words)) {
            ("make", _) if operands.iter().all(|word| word.parse::<u32>().is_ok()) => {
                self.rule(&scripts::MAKEFILES, "", folder)
            }
            (_, Some(name)) => self.package_script(name, folder).unwrap_or_else(|| self.command(&words[1..], folder)),
            ("run-s" | "run-p" | "npm-run-all", _) => {
                operands.iter().fold(false, |any, name| self.package_script(name, folder).unwrap_or_default() | any)
            }
            ("make", _) => {
                operands.iter().fold(false, |any, target| self.rule(&scripts::MAKEFILES, target, folder) | any)
            }
            ("just", _) => {
                operands.iter().fold(false, |any, target| self.rule(&scripts::JUSTFILES, target, folder) | any)
            }
            (program, _) if INTERPRETERS.contains(&program) => {
                operands.first().is_some_and(|path| self.file(path, folder))
            }
            _ if words.first().is_some_and(|program| program.contains('/') && self.file(program, folder)) => true,
            // An unknown runner, as in `zig build test`.
            (program, _) => {
                let is_runner = operands.iter().take(2).any(|word| *word == "test")
                    && !matches!(program, "grep" | "echo" | "cd" | "ls" | "test" | "[");
                self.exam.runs_tests |= is_runner;
                is_runner
            }
        }
    }

    /// Follows a script once, however often it is called.
    fn once(&mut self, file: &Path, name: &str, follow: impl FnOnce(&mut Self) -> bool) -> bool {
        let key = (file.to_owned(), name.to_owned());
        if self.seen.contains_key(&key) || self.seen.len() >= MOST_SCRIPTS {
            return self.seen.get(&key) == Some(&true);
        }
        self.seen.insert(key.clone(), false);
        let takes_score = mem::take(&mut self.prints_score)
            || (self.is_metric && is_named_as_a_benchmark(&format!("{} {name}", file.display())));
        let is_check = follow(self) || is_named_as_a_check(name) || takes_score;
        self.exam.runs_tests |= kind_named(name) == Some(CheckKind::Tests);
        self.seen.insert(key, is_check);
        is_check
    }

    /// `None` if there is no such script.
    fn package_script(&mut self, name: &str, folder: &Path) -> Option<bool> {
        let manifest = in_tree(folder, "package.json")?;
        let scripts = scripts::package_scripts(&(self.read)(&manifest)?);
        scripts.get(name)?;
        let names = ["pre", "", "post"].map(|stage| format!("{stage}{name}"));
        let lines = names.iter().filter_map(|name| scripts.get(name));
        let is_check = self.once(&manifest, name, |this| lines.fold(false, |any, line| this.line(line, folder) | any));
        if is_check
            && let ScriptPart::PackageScripts(known) =
                self.exam.scripts.entry(manifest).or_insert(ScriptPart::PackageScripts(Vec::new()))
        {
            known.extend(names);
        }
        Some(is_check)
    }

    fn rule(&mut self, names: &[&str], target: &str, folder: &Path) -> bool {
        let mut files = names.iter().filter_map(|name| in_tree(folder, name));
        let Some((source, file)) = files.find_map(|file| (self.read)(&file).zip(Some(file))) else { return false };
        let target =
            &if target.is_empty() { scripts::default_target(&source).unwrap_or_default() } else { target.to_owned() };
        let included = scripts::includes(&source).filter_map(|name| in_tree(folder, name));
        let mut included = included.filter_map(|file| Some((scripts::rule(&(self.read)(&file)?, target)?, file)));
        let Some((rule, file)) = scripts::rule(&source, target).map(|rule| (rule, file)).or_else(|| included.next())
        else {
            return false;
        };
        let is_check = self.once(&file, target, |this| {
            // A file that it needs is built, which is the work.
            let needs = rule.needs.iter().filter(|need| !need.contains(['.', '/']));
            needs.fold(false, |any, need| this.rule(names, need, folder) | any) | this.line(&rule.recipe, folder)
        });
        if is_check
            && let ScriptPart::Rules(known) = self.exam.scripts.entry(file).or_insert(ScriptPart::Rules(Vec::new()))
        {
            known.extend(rule.parts.into_iter().chain(scripts::MAKES_OWN.map(str::to_owned)));
        }
        is_check
    }

    fn file(&mut self, path: &str, folder: &Path) -> bool {
        let Some(file) = in_tree(folder, path) else { return false };
        let Some(source) = (self.read)(&file) else { return false };
        let is_test = KNOWN.test_files.has(&file);
        self.exam.runs_tests |= is_test;
        let is_shell = scripts::is_shell_script(&file, &source);
        // `check_links.py` is there to check, and `spell_check.py` or `types.js` is a program like any other.
        let path = file.to_string_lossy();
        let opens = |part: &str| {
            ["check", "ci", "verify", "lint"].contains(&part.split(['_', '-', '.']).next().unwrap_or_default())
        };
        let name = if is_shell || kind_named(&path) == Some(CheckKind::Tests) || path.split('/').any(opens) {
            &*path
        } else {
            ""
        };
        let is_check = self.once(&file, name, |this| (is_shell && this.line(&source, folder)) || is_test);
        if is_check {
            self.exam.scripts.insert(file, ScriptPart::Whole);
        }
        is_check
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_is_followed_to_its_tools() {
        let files = BTreeMap::from([
            (
                "web/package.json",
                r#"{"scripts": {"test": "npm run lint && jest", "lint": "eslint .", "build": "vite build"}}"#,
            ),
            ("Makefile", "PY ?= uv run python\n\nall: app suite\napp:\n\tcc app.c\nsuite: app\n\t@$(PY) -m pytest\n"),
            ("tools/go.sh", "ruff check .\nsh tools/go.sh"),
            ("main.py", "print(1)"),
            ("check.py", "assert 1"),
            ("spell_check.py", "print(1)"),
        ]);
        for (check, runs_tests, linters, scripts) in [
            ("cd web && npm test", true, "eslint", "web/package.json"),
            ("npm --prefix web run build", false, "", ""),
            ("make all", true, "", "Makefile"),
            ("make app", false, "", ""),
            ("timeout 9 ./tools/go.sh", false, "ruff", "tools/go.sh"),
            ("python3 main.py && grep -q test flag", false, "", ""),
            ("python3 check.py", true, "", "check.py"),
            ("python3 spell_check.py", false, "", ""),
            ("make -j 4", true, "", "Makefile"),
            ("zig build test", true, "", ""),
            ("cargo +nightly clippy -- -D warnings", false, "cargo clippy", ""),
        ] {
            let exam = Exam::of(check, |path| files.get(path.to_str()?).map(|text| (*text).to_owned()));
            let paths: String = exam.scripts.keys().map(|path| path.to_string_lossy()).collect();
            assert_eq!(
                (exam.runs_tests, &*exam.linters.into_iter().collect::<String>(), &*paths),
                (runs_tests, linters, scripts),
                "{check}"
            );
        }
    }
}
