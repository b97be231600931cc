//! The scripts that a check runs: a package's, a Makefile's or a shell's.

use std::{collections::BTreeMap, path::Path};

use super::{
    regions::{self, JsonObject, Region},
    tools::{kind_named, tool_of, without_launchers},
};
use crate::{
    goal::condition::CheckKind,
    shell::{Script, SimpleCommand},
};

pub const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
pub const JUSTFILES: [&str; 3] = ["justfile", "Justfile", ".justfile"];

/// Whether the linters in a script run.
#[derive(Clone, Copy, PartialEq)]
pub enum Linters {
    Kept,
    /// The old tests needn't be formatted as the new ones are.
    Silenced,
}

impl Linters {
    pub fn in_line(self, line: &str) -> String {
        let mut line = line.to_owned();
        if self == Self::Silenced {
            let commands = Script::parse(&line).commands;
            let linters = commands.iter().filter(|command| is_about_the_files(command));
            let mut floor = line.len();
            for span in linters.filter_map(|command| command.span.clone()).rev() {
                if span.end <= floor {
                    floor = span.start;
                    line.replace_range(span, "true");
                }
            }
        }
        line
    }
}

/// Whether a command judges the files' form, or that they are committed, and not what they do.
fn is_about_the_files(command: &SimpleCommand) -> bool {
    let looks_at_git =
        command.program() == "git" && command.arguments().any(|word| matches!(word, "diff" | "diff-index" | "status"));
    looks_at_git || tool_of(&without_launchers(command)).is_some_and(|(_, kind)| kind != CheckKind::Tests)
}

pub fn package_scripts(manifest: &str) -> BTreeMap<String, String> {
    let object: JsonObject = serde_json::from_str(manifest).unwrap_or_default();
    object.get("scripts").and_then(|scripts| serde_json::from_str(scripts.get()).ok()).unwrap_or_default()
}

/// The script that `npm test`, `yarn lint` or `pnpm run x` asks for.
pub fn package_script<'a>(words: &[&'a str]) -> Option<&'a str> {
    let mut operands = words.iter().copied().filter(|word| !word.starts_with('-'));
    operands.next().filter(|program| matches!(*program, "npm" | "yarn" | "pnpm" | "bun"))?;
    match operands.next()? {
        "run" | "run-script" => operands.next(),
        "t" => Some("test"),
        name => Some(name),
    }
}

/// `new` with these scripts as they were in `old`; `None` if they are already.
pub fn with_old_package_scripts(old: &str, new: &str, names: &[String], linters: Linters) -> Option<String> {
    let before = package_scripts(new);
    let mut scripts = before.clone();
    scripts.retain(|name, _| !names.contains(name));
    let old = package_scripts(old).into_iter().filter(|(name, _)| names.contains(name));
    scripts.extend(old.map(|(name, line)| (name, linters.in_line(&line))));
    let mut object: JsonObject = serde_json::from_str(new).ok().filter(|_| scripts != before)?;
    object.insert("scripts".into(), serde_json::value::to_raw_value(&scripts).ok()?);
    serde_json::to_string_pretty(&object).ok()
}

/// The rules and variables of a Makefile or a justfile. A variable's name begins with `$`.
pub fn rules(source: &str) -> Vec<Region> {
    let mut regions: Vec<Region> = Vec::new();
    let mut is_open = false;
    let mut goes_on = false;
    for (at, line) in regions::lines(source) {
        let end = at + line.trim_end().len();
        let name = line.trim_start_matches("export ").split([':', '=', '?', '+']).next().unwrap_or_default().trim();
        if line.trim().is_empty() || line.starts_with('#') {
        } else if goes_on || line.starts_with(['\t', ' ']) {
            regions.last_mut().filter(|_| is_open).into_iter().for_each(|last| last.range.end = end);
        } else {
            let sign = line.find([':', '=']).map(|sign| &line[sign..]);
            is_open = sign.is_some();
            let is_variable = sign.is_some_and(|sign| sign.trim_start_matches(':').starts_with('='));
            let name = if is_variable { format!("${name}") } else { name.to_owned() };
            regions.extend(is_open.then(|| Region::new(name, at..end, true)));
        }
        goes_on = line.trim_end().ends_with('\\');
    }
    regions
}

/// One rule, as the shell would get it.
pub struct Rule {
    pub needs: Vec<String>,
    pub recipe: String,
    /// Its own name, and those of the variables that say what it runs and on what. What is only compiled is the work.
    pub parts: Vec<String>,
}

/// What changes how every recipe runs.
pub const MAKES_OWN: [&str; 4] = [".IGNORE", "$SHELL", "$.SHELLFLAGS", "$MAKEFLAGS"];

/// What a bare `make` builds.
pub fn default_target(source: &str) -> Option<String> {
    rules(source)
        .iter()
        .find(|rule| !rule.name.starts_with(['.', '$']))
        .and_then(|rule| Some(rule.name.split(' ').next()?.to_owned()))
}

pub fn includes(source: &str) -> impl Iterator<Item = &str> {
    source
        .lines()
        .filter_map(|line| line.trim_start_matches('-').strip_prefix("include "))
        .flat_map(str::split_whitespace)
}

pub fn rule(source: &str, target: &str) -> Option<Rule> {
    let rules = rules(source);
    let found = rules.iter().find(|rule| rule.name.split(' ').any(|name| name == target))?;
    let text = &source[found.range.clone()];
    let (heading, recipe) = text.split_once('\n').unwrap_or((text, ""));
    let needs = heading.split_once(':')?.1;
    let (needs, first) = needs.split_once(';').unwrap_or((needs.split('#').next()?, ""));
    let expand = |line: &str| {
        let mut line = line.trim_start_matches([' ', '\t', '@', '-', '+']).replace("$(MAKE)", "make");
        let mut used = Vec::new();
        for variable in rules.iter().rev() {
            let Some((name, (_, value))) =
                variable.name.strip_prefix('$').zip(source[variable.range.clone()].split_once('='))
            else {
                continue;
            };
            for usage in [format!("$({name})"), format!("${{{name}}}")] {
                if line.contains(&usage) && line.len() < source.len() * 4 {
                    line = line.replace(&usage, value.trim());
                    used.push(variable.name.clone());
                }
            }
        }
        let runs_a_tool =
            Script::parse(&line).commands.iter().any(|command| tool_of(&without_launchers(command)).is_some());
        used.retain(|name| runs_a_tool || kind_named(name).is_some());
        (line, used)
    };
    let (lines, used): (Vec<_>, Vec<_>) = [needs, first].into_iter().chain(recipe.lines()).map(expand).unzip();
    let parts = [used.concat(), vec![found.name.clone()]].concat();
    Some(Rule { needs: lines[0].split_whitespace().map(str::to_owned).collect(), recipe: lines[1..].join("\n"), parts })
}

/// `new` with these rules and variables as they were in `old`; `None` if they are already.
pub fn with_old_rules(old: &str, new: &str, names: &[String], linters: Linters) -> Option<String> {
    let silence = |line: &str| {
        let command = line.trim_start_matches([' ', '\t', '@', '-']);
        let is_whole_command = command.len() < line.len() && !line.trim_end().ends_with('\\');
        if is_whole_command { line.replace(command, &linters.in_line(command)) } else { line.to_owned() }
    };
    let old: String = old.split_inclusive('\n').map(silence).collect();
    regions::splice(&old, new, |source| rules(source).into_iter().filter(|rule| names.contains(&rule.name)).collect())
}

pub fn is_shell_script(path: &Path, source: &str) -> bool {
    let first = source.lines().next().unwrap_or_default();
    path.extension().is_some_and(|extension| extension == "sh") || (first.starts_with("#!") && first.contains("sh"))
}
