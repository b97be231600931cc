//! Running commands, and confining them.

mod capture;
mod piped;
mod planted;
pub(crate) mod process;
mod sandbox;
mod settle;

use std::{
    collections::HashMap,
    io, mem,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

pub(crate) use capture::Capture;
use parking_lot::Mutex;
pub(crate) use piped::{Piped, StderrTail};
use planted::Watch;
pub(crate) use sandbox::Sandbox;
pub use sandbox::{Protection, SandboxOptions, SandboxState};
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Command};

use crate::{
    config::{ConfigError, Secrets, Settings},
    text,
};

/// What `timeout(1)` exits with.
const TIMED_OUT: i32 = 124;
const SHORT_TAIL: usize = 2000;

/// Runs the worker's commands and the gate's checks alike.
pub struct Executor {
    /// goalgate's own keys, which no program gets.
    withheld: Vec<&'static str>,
    /// The user's other secret variables, which the worker's commands and the checks don't get.
    pub(crate) secret_variables: Vec<String>,
    watches: Mutex<HashMap<PathBuf, Arc<Mutex<Watch>>>>,
    displaced: PathBuf,
    pub(crate) secrets: Secrets,
    pub(crate) sandbox: Sandbox,
}

/// Whether the sandbox applies to a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confinement {
    /// It does, if it is on.
    Sandboxed,
    /// The same, and the command can't write to its own folder either.
    ReadOnly,
    /// It doesn't.
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Code(i32),
    TimedOut,
}

impl Exit {
    pub fn code(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::TimedOut => TIMED_OUT,
        }
    }
}

/// Where a program is, as bash would find it from `folder`.
pub(crate) fn locate(program: &str, folder: &Path) -> Option<PathBuf> {
    which::which_in(program, std::env::var_os("PATH"), folder).ok()
}

/// As a shell reports it: 128 and the number of a fatal signal.
fn shell_code(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|signal| 128 + signal))
}

impl Executor {
    /// An executor that keeps the settings' keys from commands. Every writable path must exist.
    pub fn new(settings: &Settings, mut options: SandboxOptions) -> Result<Self, ConfigError> {
        options.writable.extend(settings.file.allow_write.iter().cloned());
        options.readable.extend(settings.file.allow_read.iter().cloned());
        for (paths, verb) in [(&mut options.writable, "write to"), (&mut options.readable, "read")] {
            for path in paths {
                let full = settings.dirs.expand(path, &settings.folder);
                let missing =
                    |error| ConfigError::file(&full, format!("{error}; a path that commands may {verb} must exist"));
                *path = full.canonicalize().map_err(missing)?;
            }
        }
        Ok(Self {
            withheld: settings.withheld.clone(),
            secret_variables: settings.secret_variables.clone(),
            watches: Mutex::default(),
            displaced: settings.dirs.project(&settings.folder).join("displaced"),
            secrets: settings.secrets.clone(),
            sandbox: Sandbox::new(&settings.dirs, &settings.folder, options),
        })
    }

    /// Whether commands are stopped from doing this, on this system.
    pub fn enforces(&self, protection: Protection) -> bool {
        self.sandbox.enforces(protection)
    }

    /// What a model or a user is told of the variables that commands don't get.
    pub(crate) fn withheld_in_words(&self) -> Option<String> {
        let names = text::list(&self.secret_variables, 20);
        (!names.is_empty()).then(|| {
            format!("Commands don't get these variables, unless the user names them in GOALGATE_PASS_ENV: {names}.")
        })
    }

    /// What was undone after commands that were stopped.
    pub(crate) fn take_untold(&self) -> Vec<String> {
        self.watches.lock().values().flat_map(|watch| mem::take(&mut watch.lock().untold)).collect()
    }

    /// The user has allowed a file tool to write this.
    pub(crate) fn allow_write(&self, path: &Path) {
        for watch in self.watches.lock().values() {
            watch.lock().allow(path);
        }
    }

    /// Whether commands are confined.
    pub fn sandbox_state(&self) -> SandboxState {
        self.sandbox.state
    }

    /// Runs a line as a check would be run, and returns its exit code and the end of its output.
    pub async fn run(&self, line: &str, folder: &Path, timeout: Duration) -> io::Result<(i32, String)> {
        let running = self.start(line, folder, Confinement::Sandboxed, None)?;
        let capture = running.capture.clone();
        let exit = running.wait(timeout).await;
        Ok((exit.code(), capture.lock().tail(SHORT_TAIL).to_owned()))
    }

    /// An unconfined program with the launch environment, less the keys.
    pub(crate) fn program(&self, name: &str, folder: &Path) -> Command {
        self.placed(Command::new(name), folder)
    }

    fn placed(&self, mut command: Command, folder: &Path) -> Command {
        command.current_dir(folder).env("PWD", folder);
        for name in &self.withheld {
            command.env_remove(name);
        }
        command
    }

    /// Starts `line` in bash. Output too long to return whole goes to `spill`.
    pub(crate) fn start(
        &self,
        line: &str,
        folder: &Path,
        confinement: Confinement,
        spill: Option<PathBuf>,
    ) -> io::Result<Running> {
        self.start_with(line, folder, confinement, spill, &[])
    }

    /// The same, with these variables added.
    pub(crate) fn start_with(
        &self,
        line: &str,
        folder: &Path,
        confinement: Confinement,
        spill: Option<PathBuf>,
        variables: &[(&str, String)],
    ) -> io::Result<Running> {
        tracing::debug!(?confinement, folder = %folder.display(), "run: {line}");
        let (reader, writer) = io::pipe()?;
        let mut command = match confinement {
            Confinement::Sandboxed | Confinement::ReadOnly => {
                self.placed(self.sandbox.launch("bash", folder, confinement)?, folder)
            }
            Confinement::Free => self.program("bash", folder),
        };
        command.arg("-c").arg(line).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        command.envs([("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0")]);
        command.envs(variables.iter().cloned());
        if confinement != Confinement::Free {
            process::mark_as_ours(&mut command);
            for name in &self.secret_variables {
                command.env_remove(name);
            }
        }
        let watched = (confinement == Confinement::Sandboxed && self.sandbox.state == SandboxState::On).then(|| {
            let new = || Arc::new(Watch::new(folder, self.displaced.clone()).into());
            Watched::begin(self.watches.lock().entry(folder.to_owned()).or_insert_with(new).clone())
        });
        let tree = process::spawn(command).map_err(|error| {
            let remedy = match error.kind() {
                io::ErrorKind::ArgumentListTooLong => "; write the long part to a file instead",
                io::ErrorKind::NotFound => "; bash must be on PATH, and the folder must exist",
                _ => "",
            };
            io::Error::new(error.kind(), format!("can't start bash in {}: {error}{remedy}", folder.display()))
        })?;
        let capture = Arc::new(Mutex::new(Capture::new(self.secrets.clone(), spill)));
        Ok(Running { tree, watched, pipe: pipe::Receiver::from_owned_fd(reader.into())?, capture })
    }
}

/// Undoes what a command has planted, however the command ends.
struct Watched(Option<Arc<Mutex<Watch>>>);

impl Watched {
    fn begin(watch: Arc<Mutex<Watch>>) -> Self {
        watch.lock().command_begins();
        Self(Some(watch))
    }

    fn end(&mut self) -> Vec<String> {
        self.0.take().map_or(Vec::new(), |watch| watch.lock().command_ends())
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if let Some(watch) = self.0.clone() {
            let remarks = self.end();
            watch.lock().untold = remarks;
        }
    }
}

/// A command in flight. Dropping it ends the command and all that it started.
pub(crate) struct Running {
    tree: process::ProcessTree,
    /// Dropped after the command has been ended.
    watched: Option<Watched>,
    pipe: pipe::Receiver,
    pub capture: Arc<Mutex<Capture>>,
}

impl Running {
    /// Waits for the command itself, not for children that hold its pipe open.
    pub async fn wait(mut self, timeout: Duration) -> Exit {
        let mut buffer = Vec::with_capacity(64 << 10);
        let mut deadline = std::pin::pin!(tokio::time::sleep(timeout));
        let mut open = true;
        let exit = loop {
            tokio::select! {
                biased;
                status = self.tree.child.wait() => break Exit::Code(status.ok().and_then(shell_code).unwrap_or(-1)),
                () = &mut deadline => break Exit::TimedOut,
                read = self.pipe.read_buf(&mut buffer), if open => {
                    open = read.is_ok_and(|count| count > 0);
                    self.capture.lock().push(&buffer);
                    buffer.clear();
                }
            }
        };
        let had_leftovers = self.tree.end().await;
        let undone = self.watched.as_mut().map_or(Vec::new(), Watched::end);
        // Bounded by the largest pipe, since a process that escaped could write for ever.
        let mut capture = self.capture.lock();
        for _ in 0..16 {
            buffer.clear();
            match rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut buffer)) {
                Ok(1..) => capture.push(&buffer),
                _ => break,
            }
        }
        capture.finish();
        capture.undone = undone;
        capture.had_leftovers = had_leftovers;
        exit
    }
}
