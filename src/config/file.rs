//! `settings.json`, in the user's config folder and in a project's `.goalgate/`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use super::{
    ConfigError,
    extensions::{HookGroup, HookPoint, McpServer},
};
use crate::{disk, text};

/// Unknown top-level keys pass, so that a file written for Claude Code can be pasted in.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SettingsFile {
    pub permissions: PermissionRules,
    pub allow_write: Vec<PathBuf>,
    pub allow_read: Vec<PathBuf>,
    pub hooks: BTreeMap<String, Vec<HookGroup>>,
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub prices: BTreeMap<String, Price>,
    /// Action name to key, such as `"clear_goal": "ctrl+k"`.
    pub keys: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PermissionRules {
    pub deny: Vec<String>,
    pub ask: Vec<String>,
    pub allow: Vec<String>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    pub long_cache_write: Option<f64>,
}

/// A JSON file and its text. A file that can't be read is an error: it may hold a deny rule.
fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<(T, String), ConfigError> {
    let content = disk::read_optional(path).map_err(|error| ConfigError::file(path, error))?.unwrap_or_default();
    if content.trim().is_empty() {
        return Ok((T::default(), content));
    }
    let parsed =
        serde_json::from_str(&content).map_err(|error| ConfigError::file(path, format!("{error}; fix the file")))?;
    Ok((parsed, content))
}

/// The scripts in a `workflows` folder, by name.
pub fn read_workflows(folder: &Path) -> Result<BTreeMap<String, String>, ConfigError> {
    let mut scripts = BTreeMap::new();
    for path in disk::entries(folder).map(|entry| entry.path()) {
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".js"))
            && let Some(source) = disk::read_optional(&path).map_err(|error| ConfigError::file(&path, error))?
        {
            scripts.insert(name.to_owned(), source);
        }
    }
    Ok(scripts)
}

impl SettingsFile {
    /// The file and its text. Hooks that goalgate can't run are taken out, and `notices` says so.
    pub fn read(path: &Path, notices: &mut Vec<String>) -> Result<(Self, String), ConfigError> {
        let (mut file, content) = read_json::<Self>(path)?;
        let is_known = |name: &str| HookPoint::ALL.iter().any(|point| point.name() == name);
        let mut skipped: Vec<_> = file.hooks.extract_if(.., |name, _| !is_known(name)).map(|(name, _)| name).collect();
        for group in file.hooks.values_mut().flatten() {
            for _ in group.hooks.extract_if(.., |hook| hook.command.is_empty()) {
                skipped.push("one with no command".into());
            }
            for hook in &mut group.hooks {
                hook.file = path.display().to_string();
            }
        }
        if !skipped.is_empty() {
            let skipped = text::list(&skipped, 10);
            notices.push(format!("{}: goalgate can't run these hooks, so they are skipped: {skipped}", path.display()));
        }
        Ok((file, content))
    }

    /// Notes the project's files that each hook runs, as they are now. Returns all their digests.
    pub fn note_hook_scripts(&mut self, project: &Path) -> String {
        let hooks = self.hooks.values_mut().flatten().flat_map(|group| &mut group.hooks);
        hooks.map(|hook| hook.note_scripts(project)).collect()
    }

    /// What in a project's file needs trust.
    pub fn loosenings(&self) -> Vec<String> {
        let allowed = self.permissions.allow.iter().map(|rule| format!("allow {rule} without asking"));
        let writable = self.allow_write.iter().map(|path| format!("let commands write to {}", path.display()));
        let readable = self.allow_read.iter().map(|path| format!("let commands read {}", path.display()));
        let priced = self.prices.keys().map(|model| format!("set the price of {model}"));
        let mut hooks = Vec::new();
        for (point, groups) in &self.hooks {
            for hook in groups.iter().flat_map(|group| &group.hooks) {
                let arguments = hook.args.as_deref().unwrap_or_default().join(" ");
                hooks.push(format!("at {point}, run: {} {arguments}", hook.command));
            }
        }
        let servers =
            self.mcp_servers.iter().map(|(name, server)| format!("offer the MCP server {name}: {}", server.describe()));
        allowed.chain(writable).chain(readable).chain(priced).chain(hooks).chain(servers).collect()
    }

    /// Only the part that makes things stricter.
    pub fn tightenings(self) -> Self {
        Self { permissions: PermissionRules { allow: Vec::new(), ..self.permissions }, ..Self::default() }
    }

    /// Adds a project's settings to the user's. Keys stay the user's own.
    pub fn merge(&mut self, project: Self) {
        self.permissions.deny.extend(project.permissions.deny);
        self.permissions.ask.extend(project.permissions.ask);
        self.permissions.allow.extend(project.permissions.allow);
        self.allow_write.extend(project.allow_write);
        self.allow_read.extend(project.allow_read);
        self.prices.extend(project.prices);
        self.mcp_servers.extend(project.mcp_servers);
        for (point, groups) in project.hooks {
            self.hooks.entry(point).or_default().extend(groups);
        }
    }
}
