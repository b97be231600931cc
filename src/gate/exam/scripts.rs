//! The scripts that a check runs: a package's, a Makefile's or a shell's.

use std::{collections::BTreeMap, path::Path};

use super::{
    regions::{self, JsonObject, Region},
    tools::{tool_of, without_launchers},
};
use crate::{goal::condition::CheckKind, shell::Script};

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
            let linters = commands.iter().filter(|command| {
                tool_of(&without_launchers(command)).is_some_and(|(_, kind)| kind != CheckKind::Tests)
            });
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
        let name = line.trim_start_matches("export ").split([':', '=', '?', '+', ' ']).next().unwrap_or_default();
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
    /// The variables that it uses, each with its `$`.
    pub variables: Vec<String>,
}

pub fn rule(source: &str, target: &str) -> Option<Rule> {
    let rules = rules(source);
    let text = &source[rules.iter().find(|rule| rule.name == target)?.range.clone()];
    let (heading, recipe) = text.split_once('\n').unwrap_or((text, ""));
    let needs = heading.split_once(':')?.1;
    let (needs, first) = needs.split_once(';').unwrap_or((needs.split('#').next()?, ""));
    let lines =
        [first].into_iter().chain(recipe.lines()).map(|line| line.trim_start_matches([' ', '\t', '@', '-', '+']));
    let mut recipe = lines.collect::<Vec<_>>().join("\n").replace("$(MAKE)", "make");
    let mut variables = Vec::new();
    for variable in rules.iter().rev() {
        let Some((name, (_, value))) =
            variable.name.strip_prefix('$').zip(source[variable.range.clone()].split_once('='))
        else {
            continue;
        };
        for usage in [format!("$({name})"), format!("${{{name}}}")] {
            if recipe.contains(&usage) && recipe.len() < source.len() * 4 {
                recipe = recipe.replace(&usage, value.trim());
                variables.push(variable.name.clone());
            }
        }
    }
    Some(Rule { needs: needs.split_whitespace().map(str::to_owned).collect(), recipe, variables })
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
