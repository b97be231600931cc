//! Where commands may write, and what they can't read.

#[cfg(target_os = "linux")]
mod linux;
mod paths;

use std::{
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::config::Dirs;

/// Whether commands are confined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxState {
    /// They are.
    On,
    /// The user turned the sandbox off.
    #[default]
    Off,
    /// This system has no Landlock.
    Unavailable,
}

/// What the user asked for.
#[derive(Default)]
pub struct SandboxPolicy {
    pub wanted: bool,
    pub offline: bool,
    /// Beside the workspace and the caches.
    pub writable: Vec<PathBuf>,
}

pub struct Sandbox {
    pub state: SandboxState,
    offline: bool,
    #[cfg(target_os = "linux")]
    rules: linux::Rules,
}

impl Sandbox {
    /// Nothing is opened or made until the first command.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn new(dirs: &Dirs, SandboxPolicy { wanted, offline, writable }: SandboxPolicy) -> Self {
        #[cfg(target_os = "linux")]
        let available = linux::is_available();
        #[cfg(not(target_os = "linux"))]
        let available = false;
        Self {
            state: match (wanted, available) {
                (false, _) => SandboxState::Off,
                (true, false) => SandboxState::Unavailable,
                (true, true) => SandboxState::On,
            },
            offline,
            #[cfg(target_os = "linux")]
            rules: linux::Rules::new(dirs.clone(), writable),
        }
    }

    pub fn confines(&self) -> bool {
        self.state == SandboxState::On || self.offline
    }

    #[cfg(target_os = "linux")]
    pub(super) fn confine(&self, command: &mut Command, folder: &Path) -> io::Result<()> {
        if self.state == SandboxState::On {
            self.rules.confine(command, folder)?;
        }
        if self.offline { linux::cut_network(command) } else { Ok(()) }
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn confine(&self, _: &mut Command, _: &Path) -> io::Result<()> {
        if self.offline { Err(io::Error::other("--offline needs Linux")) } else { Ok(()) }
    }

    /// A line for output that looks like the sandbox's doing.
    pub fn explain(&self, output: &str, exit_code: i32) -> Option<&'static str> {
        // After a success, only a closing complaint counts: the words may be a file's, or a test's name.
        let is_complaint = |line: &&str| line.ends_with(": Permission denied") || line.contains("[Errno 13]");
        let output = if exit_code == 0 { output.lines().rev().take(3).find(is_complaint)? } else { output };
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
        if self.offline
            && says(&["Network is unreachable", "ENETUNREACH", "resolve host", "name resolution", "EAI_AGAIN"])
        {
            Some("[The network is off: goalgate was started with --offline.]")
        } else if self.state == SandboxState::On && says(&["Permission denied", "permission denied", "EACCES"]) {
            Some(
                "[This may be the sandbox: commands write only to the workspace, temporary folders and package caches. \
                 The user can start goalgate with --allow-write DIR, or you can ask with outside_sandbox: true.]",
            )
        } else {
            None
        }
    }
}
