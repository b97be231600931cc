//! Settings, and the trust that decides how much of them a project may set.

mod dirs;
mod endpoint;
mod file;
mod secrets;
mod trust;
mod variables;

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

pub use dirs::Dirs;
pub(crate) use dirs::{create_private_dir, write_private};
pub(crate) use endpoint::{Endpoint, Provider};
pub(crate) use file::{Price, SettingsFile, read_json};
pub(crate) use secrets::{MASK, Secrets};
pub(crate) use trust::{Grant, IfUntrusted, Trust};
pub(crate) use variables::{KEY_NAMES, Source, Variables};

const PROJECT_SETTINGS: &str = ".goalgate/settings.json";

/// Why the settings can't be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ConfigError {
    #[error("{0} is required in the environment or .env")]
    Missing(&'static str),
    #[error("{name} is `{value}` in {place}; expected {expected}")]
    BadValue { name: &'static str, value: String, place: String, expected: &'static str },
    #[error("{}: {why}", path.display())]
    File { path: PathBuf, why: String },
    #[error(
        "this folder is not trusted, and its .env would {0}.\nRun `goalgate trust` to accept that, or pass --trust for one run."
    )]
    Untrusted(String),
    #[error("can't find the home folder; set HOME")]
    NoHome,
}

impl ConfigError {
    pub(crate) fn file(path: &Path, why: impl Display) -> Self {
        Self::File { path: path.to_owned(), why: why.to_string() }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ModelChoice {
    pub id: String,
    pub endpoint: Endpoint,
}

/// Everything that a session needs to know before it starts.
#[derive(Clone)]
pub struct Settings {
    pub(crate) folder: PathBuf,
    pub(crate) dirs: Dirs,
    pub(crate) worker: ModelChoice,
    pub(crate) evaluator: ModelChoice,
    pub(crate) fallback: Option<String>,
    pub(crate) max_turns: Option<u32>,
    pub(crate) block_cap: u32,
    pub(crate) repeat_limit: u32,
    pub(crate) context_window: Option<u32>,
    /// Variables that commands must not inherit.
    pub(crate) withheld: Vec<&'static str>,
    pub(crate) secrets: Secrets,
    pub(crate) file: SettingsFile,
    /// Files that were passed over for want of trust.
    pub(crate) untrusted: Vec<String>,
}

impl Settings {
    /// Reads the environment and the files for a working folder, as the `goalgate` command does.
    pub fn load(folder: &Path) -> Result<Self, ConfigError> {
        let sources = Sources::read(folder, Dirs::locate()?)?;
        let trust = Trust::load(&sources.folder, &sources.dirs)?;
        sources.resolve(&trust)
    }
}

/// What the sources say, before trust is taken into account.
pub(crate) struct Sources {
    pub folder: PathBuf,
    pub dirs: Dirs,
    pub variables: Variables,
    user_file: SettingsFile,
    project_file: SettingsFile,
    file_grants: Vec<Grant>,
}

impl Sources {
    pub fn read(folder: &Path, dirs: Dirs) -> Result<Self, ConfigError> {
        let folder = folder.canonicalize().map_err(|error| ConfigError::file(folder, error))?;
        let (project_file, content) = read_json::<SettingsFile>(&folder.join(PROJECT_SETTINGS))?;
        let mut file_grants =
            vec![Grant::new(PROJECT_SETTINGS, &content, project_file.loosenings(), IfUntrusted::Skip)];
        file_grants.retain(|grant| !grant.effects.is_empty());
        Ok(Self {
            variables: Variables::load(&folder, &dirs)?,
            user_file: read_json(&dirs.config.join("settings.json"))?.0,
            project_file,
            file_grants,
            folder,
            dirs,
        })
    }

    /// Only these variables, and no file.
    pub fn fixed(folder: PathBuf, dirs: Dirs, variables: Variables) -> Self {
        let (user_file, project_file, file_grants) = Default::default();
        Self { folder, dirs, variables, user_file, project_file, file_grants }
    }

    /// Whether this is a first run: nothing says which model or server to use.
    pub fn is_blank(&self) -> bool {
        ["MODEL_ID", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]
            .iter()
            .all(|name| self.variables.get(name).is_none())
    }

    /// The worker's provider and the evaluator's.
    fn providers(&self) -> Result<[Provider; 2], ConfigError> {
        let worker = Provider::named(&self.variables, "GOALGATE_PROVIDER")?.unwrap_or(Provider::Anthropic);
        Ok([worker, Provider::named(&self.variables, "GOAL_EVALUATOR_PROVIDER")?.unwrap_or(worker)])
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::new(self.variables.all().filter(|v| KEY_NAMES.contains(&v.name)).map(|v| v.value.to_owned()))
    }

    /// Everything in the project that needs trust.
    pub fn grants(&self) -> Result<Vec<Grant>, ConfigError> {
        let providers = self.providers()?;
        let (mut content, mut effects) = (String::new(), Vec::new());
        for name in variables::GUARDED_NAMES {
            let Some(variable) = self.variables.get(name).filter(|v| v.source == Source::Project) else { continue };
            let effect = match providers.into_iter().find(|provider| provider.url_name() == name) {
                Some(provider) => {
                    format!("send requests to {}", Endpoint::resolve(provider, &self.variables)?.describe())
                }
                // The address of a provider that we don't use belongs to the project's own program.
                None if name.ends_with("_URL") => continue,
                None => format!("set {name} to {}", variable.value),
            };
            content += &format!("{name}={}\n", variable.value);
            effects.push(self.secrets().mask(&effect).into_owned());
        }
        let dotenv = (!effects.is_empty()).then(|| Grant::new(".env", &content, effects, IfUntrusted::Stop));
        Ok(dotenv.into_iter().chain(self.file_grants.iter().cloned()).collect())
    }

    pub fn resolve(&self, trust: &Trust) -> Result<Settings, ConfigError> {
        let mut untrusted = Vec::new();
        for grant in self.grants()?.into_iter().filter(|grant| !trust.covers(grant)) {
            match grant.if_untrusted {
                IfUntrusted::Stop => return Err(ConfigError::Untrusted(grant.effects.join(" and "))),
                IfUntrusted::Skip => untrusted.push(grant.file),
            }
        }
        let mut file = self.user_file.clone();
        let project = self.project_file.clone();
        file.merge(if untrusted.iter().any(|name| name == PROJECT_SETTINGS) { project.tightenings() } else { project });

        let variables = &self.variables;
        let [worker_provider, evaluator_provider] = self.providers()?;
        let worker = variables.text("MODEL_ID").ok_or(ConfigError::Missing("MODEL_ID"))?;
        let evaluator = variables
            .text("GOAL_EVALUATOR_MODEL_ID")
            .or_else(|| {
                variables.text("ANTHROPIC_DEFAULT_HAIKU_MODEL").filter(|_| evaluator_provider == Provider::Anthropic)
            })
            .or_else(|| (evaluator_provider == worker_provider).then(|| worker.clone()))
            .ok_or(ConfigError::Missing("GOAL_EVALUATOR_MODEL_ID"))?;
        let passed = variables.text("GOALGATE_PASS_ENV").unwrap_or_default();
        Ok(Settings {
            folder: self.folder.clone(),
            dirs: self.dirs.clone(),
            worker: ModelChoice { id: worker, endpoint: Endpoint::resolve(worker_provider, variables)? },
            evaluator: ModelChoice { id: evaluator, endpoint: Endpoint::resolve(evaluator_provider, variables)? },
            fallback: variables.text("FALLBACK_MODEL_ID"),
            max_turns: variables.number("MAX_TURNS", 0, "a whole number, or 0 for no limit")?.filter(|&n| n > 0),
            block_cap: variables
                .number("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", 1, "a whole number, 1 or more")?
                .unwrap_or(8),
            repeat_limit: variables.number("GOALGATE_REPEAT_LIMIT", 2, "a whole number, 2 or more")?.unwrap_or(20),
            context_window: variables.number("GOALGATE_CONTEXT_WINDOW", 1000, "a number of tokens, 1000 or more")?,
            withheld: KEY_NAMES.into_iter().filter(|name| !passed.split([',', ' ']).any(|p| p == *name)).collect(),
            secrets: self.secrets(),
            file,
            untrusted,
        })
    }
}
