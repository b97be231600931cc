//! Where goalgate keeps things. Nothing is ever kept in the user's project.

use std::{
    fs::DirBuilder,
    io,
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use super::ConfigError;
use crate::text;

/// The user's folders.
#[derive(Clone, Debug)]
pub struct Dirs {
    /// The home folder.
    pub home: PathBuf,
    /// Keys and settings.
    pub config: PathBuf,
    /// Sessions, snapshots and trust.
    pub data: PathBuf,
}

impl Dirs {
    /// The platform's usual places.
    pub fn locate() -> Result<Self, ConfigError> {
        let base = directories::BaseDirs::new().ok_or(ConfigError::NoHome)?;
        Ok(Self {
            home: base.home_dir().to_owned(),
            config: base.config_dir().join("goalgate"),
            data: base.data_dir().join("goalgate"),
        })
    }

    pub(crate) fn projects(&self) -> PathBuf {
        self.data.join("projects")
    }

    /// The data folder of one working folder.
    pub(crate) fn project(&self, folder: &Path) -> PathBuf {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let digest = text::digest(folder.as_os_str().as_bytes());
        self.projects().join(format!("{}-{}", text::head(&name, 40), &digest[..12]))
    }

    /// A path for people: `~/shop`.
    pub(crate) fn abbreviate(&self, path: &Path) -> String {
        path.strip_prefix(&self.home)
            .map_or_else(|_| path.to_owned(), |rest| Path::new("~").join(rest))
            .display()
            .to_string()
    }
}

/// Makes a folder, and its parents, that only the user can enter.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces one of goalgate's own files in one step. Only the user can read it.
pub(crate) fn write_private(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    io::Write::write_all(&mut file, content.as_ref())?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}
