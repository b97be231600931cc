//! A program that is spoken to over its stdin and stdout.

use std::{io, process::Stdio, time::Duration};

use tokio::{
    io::AsyncReadExt,
    process::{ChildStdin, ChildStdout, Command},
    sync::watch,
};

use super::process::{self, ProcessTree};
use crate::text;

const KEPT_BYTES: usize = 4000;
const SHOWN_CHARACTERS: usize = 700;
/// How long a dying program's stderr is waited for.
const LAST_WORDS: Duration = Duration::from_millis(250);

pub struct Piped {
    pub tree: ProcessTree,
    pub input: ChildStdin,
    pub output: ChildStdout,
    pub stderr: StderrTail,
}

/// The end of what a program has written to its stderr.
#[derive(Clone)]
pub struct StderrTail(watch::Receiver<Vec<u8>>);

impl Piped {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut tree = process::spawn(command)?;
        let child = &mut tree.child;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), mut errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (tail, stderr) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut buffer = vec![0; KEPT_BYTES];
            while let Ok(count @ 1..) = errors.read(&mut buffer).await {
                tail.send_modify(|tail| {
                    tail.extend_from_slice(&buffer[..count]);
                    tail.drain(..tail.len().saturating_sub(KEPT_BYTES));
                });
            }
        });
        Ok(Self { tree, input, output, stderr: StderrTail(stderr) })
    }
}

impl StderrTail {
    /// A failure, followed by the program's last words if it had any.
    pub async fn after(&self, failure: String) -> String {
        let mut tail = self.0.clone();
        let _ = tokio::time::timeout(LAST_WORDS, tail.wait_for(|_| false)).await.map(drop);
        let said = text::without_escapes(&String::from_utf8_lossy(&tail.borrow())).trim().to_owned();
        if said.is_empty() {
            failure
        } else {
            format!("{failure}. Its stderr ends: {}", text::tail(&said, SHOWN_CHARACTERS))
        }
    }
}
