//! A project can always tighten the rules. What would loosen them waits until the user trusts it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{ConfigError, Dirs};
use crate::{disk, text};

const VERSION: u32 = 1;

/// Something in a project that counts only once trusted. Trust is bound to its content.
#[derive(Clone, Debug)]
pub struct Grant {
    /// The file, relative to the project.
    pub file: String,
    /// What trusting it would do, a line each.
    pub effects: Vec<String>,
    pub(super) if_untrusted: IfUntrusted,
    digest: String,
    /// That digest, a colon, and the digest of the scripts that its hooks run.
    with_scripts: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfUntrusted {
    /// Going on without it would send the user's work somewhere they didn't expect.
    Stop,
    Skip,
}

impl Grant {
    pub(super) fn new(file: &str, content: &str, effects: Vec<String>, if_untrusted: IfUntrusted) -> Self {
        let digest = text::digest(format!("{file}\0{content}"));
        Self { file: file.to_owned(), effects, if_untrusted, with_scripts: digest.clone(), digest }
    }

    /// Its digest stays the same, so that what is trusted at a repository's root is trusted below it.
    pub(super) fn found_at(self, prefix: &str) -> Self {
        Self { file: format!("{prefix}{}", self.file), ..self }
    }

    pub(super) fn with_scripts(self, digests: &str) -> Self {
        if digests.is_empty() {
            self
        } else {
            Self { with_scripts: format!("{}:{}", self.digest, text::digest(digests)), ..self }
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    version: u32,
    digests: Vec<String>,
}

/// What the user has trusted in one folder.
pub struct Trust {
    path: PathBuf,
    digests: Vec<String>,
}

impl Trust {
    /// What is on record for this folder, and for those above it in its repository.
    pub fn load(folder: &Path, dirs: &Dirs) -> Result<Self, ConfigError> {
        let file_of = |folder: &Path| dirs.project(folder).join("trust.json");
        let recorded: Result<Vec<_>, _> = dirs.roots(folder).iter().map(|root| Self::read(file_of(root))).collect();
        Ok(Self { path: file_of(folder), digests: recorded?.concat() })
    }

    fn read(path: PathBuf) -> Result<Vec<String>, ConfigError> {
        let content = disk::read_optional(&path).map_err(|error| ConfigError::file(&path, error))?;
        let record: Record = match content {
            Some(content) => serde_json::from_str(&content)
                .map_err(|error| ConfigError::file(&path, format!("{error}; delete it and trust the folder again")))?,
            None => Record::default(),
        };
        if record.version > VERSION {
            return Err(ConfigError::file(&path, "written by a newer goalgate; upgrade to read it"));
        }
        Ok(record.digests)
    }

    /// Whether it is trusted as it is now.
    pub fn covers(&self, grant: &Grant) -> bool {
        // The first release recorded no scripts, and its trust still holds.
        self.digests.contains(&grant.with_scripts) || self.digests.contains(&grant.digest)
    }

    /// Trusts exactly these, for this run.
    pub fn accept(&mut self, grants: &[Grant]) {
        self.digests = grants.iter().map(|grant| grant.with_scripts.clone()).collect();
    }

    /// Keeps the trust for later runs.
    pub fn save(&self) -> Result<(), ConfigError> {
        let record = serde_json::json!(Record { version: VERSION, digests: self.digests.clone() });
        disk::write_private(&self.path, record.to_string()).map_err(|error| ConfigError::file(&self.path, error))
    }
}
