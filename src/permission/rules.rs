//! `Tool` and `Tool(pattern)` rules, in the syntax that Claude Code users know.

use std::{
    borrow::Cow,
    fmt::Display,
    iter,
    path::{Path, PathBuf},
};

use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{
    config::{RuleText, Settings},
    shell::SimpleCommand,
};

/// Claude Code's name for each of our tools that has one.
const ALIASES: [(&str, &str); 10] = [
    ("web_fetch", "WebFetch"),
    ("load_skill", "Skill"),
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

/// Which way a rule pushes. One that restricts is read the more broadly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RuleKind {
    Restricts,
    Allows,
}

#[derive(Clone)]
enum Target {
    Tool(String),
    /// A name with `*` in it.
    Tools(GlobMatcher),
    Command(Vec<GlobMatcher>),
    Path {
        access: Access,
        base: Base,
        matcher: Gitignore,
    },
    /// A host, and those under it.
    Domain([GlobMatcher; 2]),
    /// It names something that goalgate doesn't have.
    Nothing,
}

/// Where a rule's path starts.
#[derive(Clone)]
enum Base {
    Tree,
    Fixed(PathBuf),
    /// The folder of a settings file above the tree, and the way down from there.
    Above(PathBuf, PathBuf),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Edit,
}

impl Rule {
    pub fn parse(text: &str, kind: RuleKind, home: &Path) -> Result<Self, String> {
        let bad = |why: &dyn Display| format!("the permission rule `{text}` can't be read: {why}");
        // A rule pasted from a web page may hold a no-break space, and would then match nothing.
        let plain = text.replace(char::is_whitespace, " ");
        let (tool, pattern) = match plain.trim().split_once('(') {
            Some((tool, rest)) => {
                (tool.trim(), rest.strip_suffix(')').ok_or_else(|| bad(&"it lacks its closing bracket"))?)
            }
            None => (text.trim().trim_end_matches(":*"), "*"),
        };
        if tool.is_empty() || !tool.chars().all(|c| c.is_alphanumeric() || "_-*.".contains(c)) {
            return Err(bad(&"write Tool or Tool(pattern), such as Bash(npm test *)"));
        }
        let target = match (alias_of(tool), pattern.trim()) {
            (tool, "*" | "") if tool.contains('*') => Target::Tools(wildcard(tool).map_err(|error| bad(&error))?),
            ("Task", "*" | "") => Target::Tool("Agent".into()),
            (tool, "*" | "") => Target::Tool(tool.to_owned()),
            ("Bash", pattern) => Target::command(pattern).map_err(|error| bad(&error))?,
            ("Read" | "Glob" | "Grep", pattern) => {
                Target::path(Access::Read, pattern, kind, home).map_err(|error| bad(&error))?
            }
            ("Edit" | "Write" | "MultiEdit", pattern) => {
                Target::path(Access::Edit, pattern, kind, home).map_err(|error| bad(&error))?
            }
            ("WebFetch", pattern) => {
                let domain =
                    pattern.strip_prefix("domain:").ok_or_else(|| bad(&"write WebFetch(domain:example.com)"))?;
                Target::domain(domain).map_err(|error| bad(&error))?
            }
            _ => Target::Nothing,
        };
        Ok(Self { text: text.to_owned(), target })
    }

    /// The same rule with its path starting from `root`, which is above the working folder.
    fn starting_at(mut self, root: &Path, folder: &Path) -> Self {
        if let (Target::Path { base: base @ Base::Tree, .. }, Ok(down)) = (&mut self.target, folder.strip_prefix(root))
        {
            *base = Base::Above(root.to_owned(), down.to_owned());
        }
        self
    }

    pub fn names_tool(&self, tool: &str) -> bool {
        match &self.target {
            Target::Tool(name) => {
                let is_family = matches!((name.as_str(), tool), ("Edit", "write_file") | ("Read", "glob" | "grep"));
                let is_its_server =
                    name.starts_with("mcp") && tool.strip_prefix(name).is_some_and(|rest| rest.starts_with("__"));
                name == alias_of(tool) || is_family || is_its_server
            }
            Target::Tools(pattern) => pattern.is_match(tool) || pattern.is_match(alias_of(tool)),
            Target::Command(_) | Target::Path { .. } | Target::Domain(_) | Target::Nothing => false,
        }
    }

    pub fn matches_address(&self, url: &str) -> bool {
        let (Target::Domain(patterns), Ok(url)) = (&self.target, reqwest::Url::parse(url)) else { return false };
        patterns.iter().any(|pattern| pattern.is_match(url.host_str().unwrap_or_default().trim_end_matches('.')))
    }

    pub fn matches_line(&self, line: &str) -> bool {
        matches!(&self.target, Target::Command(patterns) if patterns.iter().any(|pattern| pattern.is_match(line)))
    }

    /// For tightening, which a folder before the program's name must not get round.
    pub fn catches(&self, command: &SimpleCommand) -> bool {
        let bare = iter::once(command.program()).chain(command.arguments()).collect::<Vec<_>>().join(" ");
        self.matches_line(&command.line()) || self.matches_line(&bare)
    }

    pub fn matches_path(&self, wanted: Access, path: &Path, folder: &Path) -> bool {
        let Target::Path { access, base, matcher } = &self.target else { return false };
        let relative = match base {
            Base::Tree => path.strip_prefix(folder).map(Cow::from),
            Base::Fixed(base) => path.strip_prefix(base).map(Cow::from),
            Base::Above(root, down) => path
                .strip_prefix(folder)
                .map(|inside| down.join(inside).into())
                .or_else(|_| path.strip_prefix(root).map(Cow::from)),
        };
        *access == wanted
            && relative.is_ok_and(|relative| matcher.matched_path_or_any_parents(relative, false).is_ignore())
    }
}

/// The rules of a session.
#[derive(Default)]
pub struct Rules {
    pub deny: Vec<Rule>,
    pub ask: Vec<Rule>,
    pub allow: Vec<Rule>,
    /// What became of another tool's rules that can't be read.
    pub complaints: Vec<String>,
}

impl Rules {
    pub fn of(settings: &Settings) -> Result<Self, String> {
        let (home, written) = (&settings.dirs.home, &settings.file.permissions);
        let (mut fallbacks, mut complaints) = (Vec::new(), Vec::new());
        let mut read = |texts: &[RuleText], kind| {
            let mut rules = Vec::new();
            for RuleText { text, root, is_foreign } in texts {
                match (Rule::parse(text, kind, home), root) {
                    (Ok(rule), None) => rules.push(rule),
                    (Ok(rule), Some(root)) => {
                        // Claude Code reads `./x` from the working folder, so a restriction holds both ways.
                        rules.extend((kind == RuleKind::Restricts).then(|| rule.clone()));
                        rules.push(rule.starting_at(root, &settings.folder));
                    }
                    (Err(why), _) if !is_foreign => return Err(why),
                    (Err(why), _) if kind == RuleKind::Allows => complaints.push(format!("Skipped, since {why}.")),
                    (Err(why), _) => {
                        let tool = tool_named_in(text);
                        complaints.push(format!("{tool} will ask first, since {why}."));
                        fallbacks.push(Rule { text: text.clone(), ..Rule::parse(tool, kind, home)? });
                    }
                }
            }
            Ok(rules)
        };
        let (deny, ask) = (read(&written.deny, RuleKind::Restricts)?, read(&written.ask, RuleKind::Restricts)?);
        let allow = read(&written.allow, RuleKind::Allows)?;
        Ok(Self { deny, ask: [ask, fallbacks].concat(), allow, complaints })
    }
}

/// The tool that a rule which can't be read is about, or else every tool.
fn tool_named_in(rule: &str) -> &str {
    let is_tool =
        |word: &&str| word.starts_with("mcp__") || ALIASES.iter().any(|(ours, theirs)| word == ours || word == theirs);
    rule.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).find(is_tool).unwrap_or("*")
}

impl Target {
    fn domain(name: &str) -> Result<Self, globset::Error> {
        let name = name.trim().trim_end_matches('.').to_lowercase();
        Ok(Self::Domain([wildcard(&name)?, wildcard(&format!("*.{name}"))?]))
    }

    /// `ls *` and `ls:*` match `ls` alone too, but not `lsof`.
    fn command(pattern: &str) -> Result<Self, globset::Error> {
        Ok(Self::Command(match pattern.strip_suffix(":*").or(pattern.strip_suffix(" *")) {
            Some(stem) => vec![wildcard(stem)?, wildcard(&format!("{stem} *"))?],
            None => vec![wildcard(pattern)?],
        }))
    }

    fn path(access: Access, pattern: &str, kind: RuleKind, home: &Path) -> Result<Self, ignore::Error> {
        let names_one_folder =
            pattern.strip_suffix("/**").is_some_and(|folder| !folder.is_empty() && !folder.contains('/'));
        let (base, line) = if let Some(rest) = pattern.strip_prefix("//") {
            (Base::Fixed("/".into()), format!("/{rest}"))
        } else if let Some(rest) = pattern.strip_prefix("~/") {
            (Base::Fixed(home.to_owned()), format!("/{rest}"))
        } else if let Some(rest) = pattern.strip_prefix("./") {
            (Base::Tree, format!("/{rest}"))
        } else if names_one_folder && kind == RuleKind::Restricts {
            (Base::Tree, format!("**/{pattern}"))
        } else {
            (Base::Tree, pattern.to_owned())
        };
        Ok(Self::Path { access, base, matcher: GitignoreBuilder::new("").add_line(None, &line)?.build()? })
    }
}

/// Only `*` is special, and it spans spaces and slashes. Quotes are removed, as they are from commands.
fn wildcard(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    let unquoted = shlex::split(pattern).map_or_else(|| pattern.to_owned(), |words| words.join(" "));
    let mut characters: Vec<_> = unquoted.chars().collect();
    // To a glob, `**` means something else.
    characters.dedup_by(|a, b| *a == '*' && *b == '*');
    let parts: Vec<_> = String::from_iter(characters).split('*').map(globset::escape).collect();
    Ok(GlobBuilder::new(&parts.join("*")).backslash_escape(false).build()?.compile_matcher())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(text: &str) -> Rule {
        Rule::parse(text, RuleKind::Restricts, Path::new("/home/me")).unwrap()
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
        assert!(Rule::parse("Bash(ls", RuleKind::Allows, Path::new("/")).is_err());
    }

    #[test]
    fn path_and_tool_patterns() {
        let reads = |text, path| rule(text).matches_path(Access::Read, Path::new(path), Path::new("/home/me/w"));
        assert!(reads("Read(./secrets/**)", "/home/me/w/secrets/a/b") && reads("Read(*.pem)", "/home/me/w/a/k.pem"));
        assert!(reads("Read(~/w/a)", "/home/me/w/a") && reads("Read(//home/**)", "/home/me/w/a"));
        assert!(["Read(/**)", "Read(./**)", "Read(**)"].iter().all(|text| reads(text, "/home/me/w/a/b")));
        assert!(!reads("Read(/a)", "/home/me/w/b/a") && !reads("Edit(a)", "/home/me/w/a"));
        assert_eq!(["mcp__docs__get", "mcp__docs2__get"].map(|tool| rule("mcp__docs").names_tool(tool)), [true, false]);
    }

    #[test]
    fn a_tools_name_may_hold_a_wildcard_or_be_an_old_one() {
        let names = |text| ["mcp__gh__delete_repo", "mcp__gh__get", "task"].map(|tool| rule(text).names_tool(tool));
        assert_eq!(names("mcp__gh__delete_*"), [true, false, false]);
        assert_eq!(names("mcp__gh__*"), [true, true, false]);
        assert_eq!(names("*"), [true, true, true]);
        assert_eq!(names("Task"), [false, false, true]);
    }

    #[test]
    fn a_folder_is_denied_at_any_depth_but_allowed_only_at_the_top() {
        let reaches_down = [RuleKind::Restricts, RuleKind::Allows].map(|kind| {
            let rule = Rule::parse("Read(secrets/**)", kind, Path::new("/")).unwrap();
            rule.matches_path(Access::Read, Path::new("/w/a/secrets/key"), Path::new("/w"))
        });
        assert_eq!(reaches_down, [true, false]);
    }
}
