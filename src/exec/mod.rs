//! Running commands, and confining them.

mod capture;
pub mod process;
mod sandbox;

use std::{
    io,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

pub use capture::Capture;
use parking_lot::Mutex;
pub use sandbox::{Sandbox, SandboxPolicy, SandboxState};
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Command};

use crate::config::Secrets;

/// What `timeout(1)` exits with.
const TIMED_OUT: i32 = 124;

/// Runs the worker's commands and the gate's checks alike.
pub struct Executor {
    pub withheld: Vec<&'static str>,
    pub secrets: Secrets,
    pub sandbox: Sandbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confinement {
    Sandboxed,
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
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

/// As a shell reports it: 128 and the number of a fatal signal.
fn shell_code(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|signal| 128 + signal))
}

impl Executor {
    /// A program with the launch environment, less the keys.
    pub fn program(&self, name: &str, folder: &Path) -> Command {
        let mut command = Command::new(name);
        command.current_dir(folder).env("PWD", folder);
        for name in &self.withheld {
            command.env_remove(name);
        }
        command
    }

    /// Starts `line` in bash. Output too long to return whole goes to `spill`.
    pub fn start(
        &self,
        line: &str,
        folder: &Path,
        confinement: Confinement,
        spill: Option<PathBuf>,
    ) -> io::Result<Running> {
        let (reader, writer) = io::pipe()?;
        let mut command = self.program("bash", folder);
        command.arg("-c").arg(line).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        command.envs([("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GIT_EDITOR", "true"), ("GIT_TERMINAL_PROMPT", "0")]);
        if confinement == Confinement::Sandboxed {
            self.sandbox.confine(&mut command, folder)?;
        }
        let tree = process::spawn(command).map_err(|error| {
            let remedy = match error.kind() {
                io::ErrorKind::ArgumentListTooLong => "; write the long part to a file instead",
                io::ErrorKind::NotFound => "; bash must be on PATH, and the folder must exist",
                _ => "",
            };
            io::Error::new(error.kind(), format!("can't start bash in {}: {error}{remedy}", folder.display()))
        })?;
        let capture = Arc::new(Mutex::new(Capture::new(self.secrets.clone(), spill)));
        Ok(Running { tree, pipe: pipe::Receiver::from_owned_fd(reader.into())?, capture })
    }
}

/// A command in flight. Dropping it ends the command and all that it started.
pub struct Running {
    tree: process::Tree,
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
        drop(self.tree);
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
        exit
    }
}
