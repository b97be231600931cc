//! What git's trees don't hold: modes, and empty folders.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    sync::LazyLock,
};

use serde::{Deserialize, Serialize};

/// Asking the system for it would mean changing it for a moment, under the other threads' feet.
static UMASK: LazyLock<u32> = LazyLock::new(|| {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let umask = status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
    umask.unwrap_or(0o022)
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    umask: u32,
    /// The files and folders whose mode isn't what the umask gives.
    pub modes: BTreeMap<String, u32>,
    pub empty_folders: BTreeSet<String>,
}

impl Default for Shape {
    fn default() -> Self {
        Self { umask: *UMASK, modes: BTreeMap::new(), empty_folders: BTreeSet::new() }
    }
}

impl Shape {
    /// The mode that a new file or folder would get. A folder counts as executable.
    pub fn usual(&self, is_executable: bool) -> u32 {
        (if is_executable { 0o777 } else { 0o666 }) & !self.umask
    }

    pub fn is_usual(&self, mode: u32) -> bool {
        mode == self.usual(mode & 0o100 != 0)
    }

    pub fn mode_of(&self, path: &str, is_executable: bool) -> u32 {
        match self.modes.get(path) {
            Some(&mode) if (mode & 0o100 != 0) == is_executable => mode,
            Some(&mode) if is_executable => mode | (mode & 0o444) >> 2,
            Some(&mode) => mode & !0o111,
            None => self.usual(is_executable),
        }
    }
}
