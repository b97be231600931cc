//! Another agent that does the work, in place of our own worker.

use std::path::Path;

use super::{ConfigError, Source, Variables};

pub const AGENT: &str = "GOALGATE_AGENT";

/// A name, the command that it stands for, and the npm package that has that command.
const KNOWN: [(&str, &str, &str); 4] = [
    ("claude", "claude-agent-acp", "@agentclientprotocol/claude-agent-acp"),
    ("codex", "codex-acp", "@agentclientprotocol/codex-acp"),
    ("opencode", "opencode acp", "opencode-ai"),
    ("gemini", "gemini --acp", "@google/gemini-cli"),
];

/// A program that speaks the Agent Client Protocol.
#[derive(Clone, Debug)]
pub struct AgentCommand {
    /// As the user gave it.
    pub given: String,
    /// What it is called on screen.
    pub name: String,
    pub program: String,
    pub arguments: Vec<String>,
    package: Option<&'static str>,
}

impl AgentCommand {
    /// `--model` asks for our own worker, whatever a lower source says.
    pub(super) fn named(variables: &Variables) -> Result<Option<Self>, ConfigError> {
        let has_model_flag = variables.get("MODEL_ID").is_some_and(|model| model.source == Source::Flag);
        let agent = variables.get(AGENT).filter(|agent| agent.source == Source::Flag || !has_model_flag);
        let expected = "claude, codex, opencode, gemini, or a command with its quotes closed";
        agent.map(|agent| Self::parse(agent.value).ok_or_else(|| agent.refuse(expected))).transpose()
    }

    fn parse(given: &str) -> Option<Self> {
        let known = KNOWN.into_iter().find(|(name, ..)| name.eq_ignore_ascii_case(given));
        let mut words = shlex::split(known.map_or(given, |(_, command, _)| command))?.into_iter();
        let program = words.next()?;
        let name = known.map(|(name, ..)| name).or_else(|| Path::new(&program).file_name()?.to_str())?.to_owned();
        let package = known.map(|(.., package)| package);
        Some(Self { given: given.to_owned(), name, program, arguments: words.collect(), package })
    }

    /// The error has the line that installs it.
    pub fn require_installed(&self, folder: &Path) -> Result<(), ConfigError> {
        let missing = |_| ConfigError::NoAgent {
            program: self.program.clone(),
            remedy: match self.package {
                Some(package) => format!("install it with: npm install -g {package}"),
                None => "give claude, codex, opencode, gemini, or the command of another such program".into(),
            },
        };
        which::which_in(&self.program, std::env::var_os("PATH"), folder).map(drop).map_err(missing)
    }
}
