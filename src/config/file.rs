//! `settings.json`, in the user's config folder and in a project's `.goalgate/`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use super::ConfigError;
use crate::text;

/// Unknown top-level keys pass, so that a file written for Claude Code can be pasted in.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SettingsFile {
    pub permissions: Permissions,
    pub allow_write: Vec<PathBuf>,
    pub prices: BTreeMap<String, Price>,
    /// Action name to key, such as `"clear_goal": "ctrl+k"`.
    pub keys: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Permissions {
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
}

/// A JSON file and its text. A file that can't be read is an error: it may hold a deny rule.
pub fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<(T, String), ConfigError> {
    let content = text::read_optional(path).map_err(|error| ConfigError::file(path, error))?.unwrap_or_default();
    if content.trim().is_empty() {
        return Ok((T::default(), content));
    }
    let parsed =
        serde_json::from_str(&content).map_err(|error| ConfigError::file(path, format!("{error}; fix the file")))?;
    Ok((parsed, content))
}

impl SettingsFile {
    /// What in a project's file needs trust.
    pub fn loosenings(&self) -> Vec<String> {
        let allowed = self.permissions.allow.iter().map(|rule| format!("allow {rule} without asking"));
        let writable = self.allow_write.iter().map(|path| format!("let commands write to {}", path.display()));
        let priced = self.prices.keys().map(|model| format!("set the price of {model}"));
        allowed.chain(writable).chain(priced).collect()
    }

    /// Only the part that makes things stricter.
    pub fn tightenings(self) -> Self {
        Self { permissions: Permissions { allow: Vec::new(), ..self.permissions }, ..Self::default() }
    }

    /// Adds a project's settings to the user's. Keys stay the user's own.
    pub fn merge(&mut self, project: Self) {
        self.permissions.deny.extend(project.permissions.deny);
        self.permissions.ask.extend(project.permissions.ask);
        self.permissions.allow.extend(project.permissions.allow);
        self.allow_write.extend(project.allow_write);
        self.prices.extend(project.prices);
    }
}
