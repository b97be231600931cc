//! Named settings, and the sources that may set them.

use std::{collections::BTreeMap, fmt, path::Path};

use super::{
    ConfigError, Dirs, Effort,
    agent::AGENT,
    endpoint::{CUSTOM_HEADERS, EVALUATOR_KEY, EVALUATOR_URL, WORKSPACE},
};
use crate::{disk, text};

pub const KEY_NAMES: [&str; 5] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", EVALUATOR_KEY, CUSTOM_HEADERS];

/// These choose where keys and code go, so a project's `.env` sets them only once it is trusted.
pub const GUARDED_NAMES: [&str; 9] = [
    AGENT,
    CUSTOM_HEADERS,
    WORKSPACE,
    "ANTHROPIC_BASE_URL",
    "OPENAI_BASE_URL",
    EVALUATOR_URL,
    "GOALGATE_PROVIDER",
    "GOAL_EVALUATOR_PROVIDER",
    "GOALGATE_PASS_ENV",
];

const OTHER_NAMES: [&str; 10] = [
    "GOALGATE_EFFORT",
    "GOAL_EVALUATOR_EFFORT",
    "MODEL_ID",
    "GOAL_EVALUATOR_MODEL_ID",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "FALLBACK_MODEL_ID",
    "MAX_TURNS",
    "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP",
    "GOALGATE_CONTEXT_WINDOW",
    "GOALGATE_REPEAT_LIMIT",
];

fn names() -> impl Iterator<Item = &'static str> {
    KEY_NAMES.into_iter().chain(GUARDED_NAMES).chain(OTHER_NAMES)
}

fn known(name: &str) -> Option<&'static str> {
    names().find(|known| *known == name)
}

/// Where a setting came from. The highest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// The command line, or the host that embeds goalgate.
    Flag,
    /// The process's environment.
    Environment,
    /// `.env` in the working folder, or above it in its repository.
    Project,
    /// `.env` in the config folder.
    User,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Flag => "the command line",
            Self::Environment => "the environment",
            Self::Project => "this folder's .env",
            Self::User => "the .env in your config folder",
        })
    }
}

/// One source's value for one setting.
#[derive(Clone, Copy)]
pub struct Variable<'a> {
    /// Such as `MODEL_ID`.
    pub name: &'static str,
    /// Never empty.
    pub value: &'a str,
    /// Where it came from.
    pub source: Source,
}

impl Variable<'_> {
    /// Whether the value is a key, which must never be shown.
    pub fn is_key(&self) -> bool {
        KEY_NAMES.contains(&self.name)
    }

    pub(super) fn refuse(&self, expected: &'static str) -> ConfigError {
        let value = if self.is_key() { "…".into() } else { text::brief(self.value, 80) };
        ConfigError::BadValue { name: self.name, value, place: self.source.to_string(), expected }
    }
}

/// Every value that any source gives to one of our names.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<(Source, &'static str), String>);

impl Variables {
    pub(super) fn load(folder: &Path, dirs: &Dirs) -> Result<Self, ConfigError> {
        let mut variables = Self::default();
        for name in names() {
            variables.set(Source::Environment, name, &std::env::var_os(name).unwrap_or_default().to_string_lossy());
        }
        let projects = dirs.roots(folder).into_iter().map(|root| (Source::Project, root.join(".env")));
        for (source, path) in projects.chain([(Source::User, dirs.config.join(".env"))]) {
            let content = disk::read_optional(&path).map_err(|error| ConfigError::file(&path, error))?;
            variables.read_dotenv(source, &content.unwrap_or_default()).map_err(|why| ConfigError::file(&path, why))?;
        }
        Ok(variables)
    }

    /// An empty value means unset.
    pub fn set(&mut self, source: Source, name: &'static str, value: &str) {
        match value.trim() {
            "" => self.0.remove(&(source, name)),
            value => self.0.insert((source, name), value.to_owned()),
        };
    }

    /// Each line must parse alone, so that another program's line can neither fail nor swallow ours.
    pub fn read_dotenv(&mut self, source: Source, content: &str) -> Result<(), String> {
        let mut readable = String::new();
        for (index, line) in text::with_lf(content).lines().map(str::trim_end).enumerate() {
            let Some((left, _)) = line.split_once('=') else { continue };
            if dotenvy::from_read_iter(line.as_bytes()).all(|parsed| parsed.is_ok()) {
                readable += line;
                readable.push('\n');
            } else if let Some(name) = known(left.trim().trim_start_matches("export ").trim()) {
                return Err(format!("line {}: can't read {name}; put its value in single quotes", index + 1));
            }
        }
        // They are then read together, since one of ours may refer to another with `${NAME}`.
        for (name, value) in dotenvy::from_read_iter(readable.as_bytes()).flatten() {
            if let Some(name) = known(&name) {
                self.set(source, name, &value);
            }
        }
        Ok(())
    }

    /// Highest source first.
    pub fn all(&self) -> impl Iterator<Item = Variable<'_>> {
        self.0.iter().map(|(&(source, name), value)| Variable { name, value, source })
    }

    /// The value that wins.
    pub fn get(&self, name: &str) -> Option<Variable<'_>> {
        self.all().find(|variable| variable.name == name)
    }

    pub(super) fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|variable| variable.value.to_owned())
    }

    pub(super) fn effort(&self, name: &str) -> Result<Option<Effort>, ConfigError> {
        self.get(name).map(|effort| effort.value.parse().map_err(|expected| effort.refuse(expected))).transpose()
    }

    pub(super) fn number(&self, name: &str, least: u32, expected: &'static str) -> Result<Option<u32>, ConfigError> {
        let parse = |v: Variable<'_>| v.value.parse().ok().filter(|n| *n >= least).ok_or_else(|| v.refuse(expected));
        self.get(name).map(parse).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_programs_lines_are_passed_over() {
        let mut variables = Variables::default();
        let content = "APP=\"never closed\rexport MODEL_ID = 'a b' # why\r\n#MAX_TURNS=3\r\nFALLBACK_MODEL_ID=\r\n";
        variables.read_dotenv(Source::Project, content).unwrap();
        let found: Vec<_> = variables.all().map(|v| (v.name, v.value)).collect();
        assert_eq!(found, [("MODEL_ID", "a b")]);
    }

    #[test]
    fn a_line_may_end_in_a_space_or_refer_to_an_earlier_one() {
        let mut variables = Variables::default();
        variables.read_dotenv(Source::Project, "FAMILY=big\nMAX_TURNS=5 \nMODEL_ID=\"${FAMILY}-1\"\t\n").unwrap();
        let found: Vec<_> = variables.all().map(|v| (v.name, v.value)).collect();
        assert_eq!(found, [("MAX_TURNS", "5"), ("MODEL_ID", "big-1")]);
    }

    #[test]
    fn our_own_bad_line_is_named_without_its_value() {
        let error = Variables::default().read_dotenv(Source::User, "\nANTHROPIC_API_KEY=\"secret").unwrap_err();
        assert_eq!(error, "line 2: can't read ANTHROPIC_API_KEY; put its value in single quotes");
    }
}
