//! `Tool` and `Tool(pattern)` rules, in the syntax that Claude Code users know.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::shell::SimpleCommand;

/// Claude Code's name for each of our tools that has one.
const ALIASES: [(&str, &str); 8] = [
    ("bash", "Bash"),
    ("read_file", "Read"),
    ("write_file", "Write"),
    ("edit_file", "Edit"),
    ("glob", "Glob"),
    ("grep", "Grep"),
    ("task", "Agent"),
    ("todo_write", "TodoWrite"),
];

pub fn alias_of(tool: &str) -> &str {
    ALIASES.iter().find(|(ours, _)| *ours == tool).map_or(tool, |(_, theirs)| theirs)
}

#[derive(Clone)]
pub struct Rule {
    pub text: String,
    target: Target,
}

#[derive(Clone)]
enum Target {
    Tool(String),
    Command(Vec<GlobMatcher>),
    Path {
        access: Access,
        base: Option<PathBuf>,
        matcher: Gitignore,
    },
    /// It names something that goalgate doesn't have, such as `WebFetch(domain:…)`.
    Nothing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Edit,
}

impl Rule {
    pub fn parse(text: &str, home: &Path) -> Result<Self, String> {
        let bad = |why: &dyn std::fmt::Display| format!("the permission rule `{text}` can't be read: {why}");
        let (tool, pattern) = match text.trim().split_once('(') {
            Some((tool, rest)) => {
                (tool.trim(), rest.strip_suffix(')').ok_or_else(|| bad(&"it lacks its closing bracket"))?)
            }
            None => (text.trim(), "*"),
        };
        if tool.is_empty() || !tool.chars().all(|c| c.is_alphanumeric() || "_-*.".contains(c)) {
            return Err(bad(&"write Tool or Tool(pattern), such as Bash(npm test *)"));
        }
        let target = match (alias_of(tool), pattern.trim()) {
            (tool, "*" | "") => Target::Tool(tool.to_owned()),
            ("Bash", pattern) => {
                // `ls *` and `ls:*` match `ls` alone too, but not `lsof`.
                let stem = pattern.strip_suffix(":*").or(pattern.strip_suffix(" *"));
                let patterns = stem.map_or(vec![pattern.to_owned()], |stem| vec![stem.to_owned(), format!("{stem} *")]);
                Target::Command(
                    patterns
                        .iter()
                        .map(|pattern| wildcard(pattern))
                        .collect::<Result<_, _>>()
                        .map_err(|error| bad(&error))?,
                )
            }
            (tool @ ("Read" | "Edit" | "Write"), pattern) => {
                let (base, line) =
                    match (pattern.strip_prefix("//"), pattern.strip_prefix("~/"), pattern.strip_prefix("./")) {
                        (Some(rest), ..) => (Some(PathBuf::from("/")), format!("/{rest}")),
                        (_, Some(rest), _) => (Some(home.to_owned()), format!("/{rest}")),
                        (.., Some(rest)) => (None, format!("/{rest}")),
                        _ => (None, pattern.to_owned()),
                    };
                let matcher = GitignoreBuilder::new("")
                    .add_line(None, &line)
                    .and_then(|lines| lines.build())
                    .map_err(|error| bad(&error))?;
                Target::Path { access: if tool == "Read" { Access::Read } else { Access::Edit }, base, matcher }
            }
            _ => Target::Nothing,
        };
        Ok(Self { text: text.to_owned(), target })
    }

    pub fn names_tool(&self, tool: &str) -> bool {
        let Target::Tool(name) = &self.target else { return false };
        let server = name.strip_suffix("__*").unwrap_or(name);
        let is_family = matches!((name.as_str(), tool), ("Edit", "write_file") | ("Read", "glob" | "grep"));
        let is_servers =
            server.starts_with("mcp") && tool.strip_prefix(server).is_some_and(|rest| rest.starts_with("__"));
        name == alias_of(tool) || name == "*" || is_family || is_servers
    }

    pub fn matches_line(&self, line: &str) -> bool {
        matches!(&self.target, Target::Command(patterns) if patterns.iter().any(|pattern| pattern.is_match(line)))
    }

    /// For tightening, which a folder before the program's name must not get round.
    pub fn catches(&self, command: &SimpleCommand) -> bool {
        let bare = std::iter::once(command.program()).chain(command.arguments()).collect::<Vec<_>>().join(" ");
        self.matches_line(&command.line()) || self.matches_line(&bare)
    }

    pub fn matches_path(&self, wanted: Access, path: &Path, folder: &Path) -> bool {
        let Target::Path { access, base, matcher } = &self.target else { return false };
        let relative = path.strip_prefix(base.as_deref().unwrap_or(folder));
        *access == wanted
            && relative.is_ok_and(|relative| matcher.matched_path_or_any_parents(relative, false).is_ignore())
    }
}

/// Only `*` is special, and it spans spaces and slashes. Quotes are removed, as they are from commands.
fn wildcard(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    let unquoted = shlex::split(pattern).map_or_else(|| pattern.to_owned(), |words| words.join(" "));
    let mut parts: Vec<_> = unquoted.split('*').map(globset::escape).collect();
    parts.dedup_by(|a, b| a.is_empty() && b.is_empty());
    Ok(GlobBuilder::new(&parts.join("*")).backslash_escape(false).build()?.compile_matcher())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(text: &str) -> Rule {
        Rule::parse(text, Path::new("/home/me")).unwrap()
    }

    #[test]
    fn command_patterns() {
        for text in ["Bash(ls *)", "Bash(ls:*)"] {
            assert_eq!(["ls", "ls -l a/b", "lsof"].map(|line| rule(text).matches_line(line)), [true, true, false]);
        }
        assert!(
            rule("Bash(git * main)").matches_line("git push origin main")
                && rule("Bash(rm 'a [b]')").matches_line("rm a [b]")
        );
        assert!(Rule::parse("Bash(ls", Path::new("/")).is_err());
    }

    #[test]
    fn path_and_tool_patterns() {
        let reads = |text, path| rule(text).matches_path(Access::Read, Path::new(path), Path::new("/home/me/w"));
        assert!(reads("Read(./secrets/**)", "/home/me/w/secrets/a/b") && reads("Read(*.pem)", "/home/me/w/a/k.pem"));
        assert!(reads("Read(~/w/a)", "/home/me/w/a") && reads("Read(//home/**)", "/home/me/w/a"));
        assert!(!reads("Read(/a)", "/home/me/w/b/a") && !reads("Edit(a)", "/home/me/w/a"));
        assert_eq!(["mcp__docs__get", "mcp__docs2__get"].map(|tool| rule("mcp__docs").names_tool(tool)), [true, false]);
    }
}
