//! Decides each command's [`Policy`]. A [`Backend`] makes the system enforce it.

#[cfg(target_os = "linux")]
mod linux;
mod paths;
mod policy;

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use policy::{FilePolicy, Network, Policy};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::{config::Dirs, workspace::git};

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

/// What the user asks of the sandbox. The default is on, with the network open.
#[derive(Clone, Debug, Default)]
pub struct SandboxOptions {
    /// Leaves the files unconfined.
    pub off: bool,
    /// Cuts commands off from the network.
    pub offline: bool,
    /// Paths that commands may write to, beside the tree and the package caches.
    pub writable: Vec<PathBuf>,
}

/// One system's way of confining a process.
trait Backend: Send + Sync {
    fn can_confine_files(&self) -> bool;

    /// The command that runs `program` under `policy`. It may wrap the program in another.
    fn launch(&self, program: &str, policy: &Policy) -> io::Result<Command>;
}

/// For a system on which goalgate has no sandbox.
#[cfg(not(target_os = "linux"))]
#[derive(Default)]
struct Native;

#[cfg(not(target_os = "linux"))]
impl Backend for Native {
    fn can_confine_files(&self) -> bool {
        false
    }

    fn launch(&self, program: &str, policy: &Policy) -> io::Result<Command> {
        match policy.network {
            Network::Open => Ok(Command::new(program)),
            Network::Closed => Err(io::Error::other("--offline needs Linux")),
        }
    }
}

#[cfg(target_os = "linux")]
type Native = linux::Landlock;

pub struct Sandbox {
    pub state: SandboxState,
    options: SandboxOptions,
    dirs: Dirs,
    backend: Box<dyn Backend>,
    /// A folder's policy is fixed by its first command, since a command could redirect `.git`.
    policies: Mutex<HashMap<PathBuf, Policy>>,
}

impl Sandbox {
    /// Nothing is opened or made until the first command.
    pub fn new(dirs: &Dirs, options: SandboxOptions) -> Self {
        let backend = Box::new(Native::default());
        let state = match (options.off, backend.can_confine_files()) {
            (true, _) => SandboxState::Off,
            (false, false) => SandboxState::Unavailable,
            (false, true) => SandboxState::On,
        };
        Self { state, options, dirs: dirs.clone(), backend, policies: Mutex::default() }
    }

    pub fn confines(&self) -> bool {
        self.state == SandboxState::On || self.options.offline
    }

    fn policy_for(&self, folder: &Path) -> Policy {
        let files = || {
            let own = [Some(folder.to_owned()), git::common_directory(folder)].into_iter().flatten();
            let writable = own.chain(self.options.writable.iter().cloned()).chain(paths::shared(&self.dirs.home));
            // Skills may bring scripts.
            let revealed = vec![self.dirs.config.join("skills")];
            FilePolicy { writable: writable.collect(), hidden: vec![self.dirs.config.clone()], revealed }
        };
        let network = if self.options.offline { Network::Closed } else { Network::Open };
        Policy { files: (self.state == SandboxState::On).then(files), network }
    }

    /// The command that runs `program` confined to `folder`.
    pub(super) fn launch(&self, program: &str, folder: &Path) -> io::Result<Command> {
        let mut policies = self.policies.lock();
        let policy = policies.entry(folder.to_owned()).or_insert_with(|| self.policy_for(folder));
        let mut command = self.backend.launch(program, policy)?;
        if policy.files.is_some() {
            command.envs(paths::pnpm_hints(&self.dirs.home, folder));
        }
        Ok(command)
    }

    /// A line for output that looks like the sandbox's doing.
    pub fn explain(&self, output: &str, exit_code: i32) -> Option<&'static str> {
        // After a success, only a closing complaint counts: the words may be a file's, or a test's name.
        let is_complaint = |line: &&str| line.ends_with(": Permission denied") || line.contains("[Errno 13]");
        let output = if exit_code == 0 { output.lines().rev().take(3).find(is_complaint)? } else { output };
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
        if self.options.offline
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
