//! Reads files out of a snapshot store.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    process::{Child, ChildStdout},
};

use super::{SnapshotId, Version};
use crate::text;

const LONGEST_TEXT: u64 = 8 << 20;

/// Reads stored files back, one after another.
pub struct Objects {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Objects {
    /// `child` is a `git cat-file --batch`.
    pub(super) fn new(mut child: Child) -> io::Result<Self> {
        Ok(Self { output: BufReader::new(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?), child })
    }

    pub fn read(&mut self, object: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(object, &mut bytes)?;
        Ok(bytes)
    }

    pub fn copy(&mut self, object: &str, to: &mut impl Write) -> io::Result<()> {
        let size =
            self.open(object)?.ok_or_else(|| io::Error::other(format!("the snapshot has lost object {object}")))?;
        self.drain(size, to)
    }

    /// A file's text; `None` if it isn't there, or is too long to be something that a person wrote.
    pub fn text(&mut self, version: Option<&Version>) -> io::Result<Option<String>> {
        version.map_or(Ok(None), |version| self.text_of(&version.object))
    }

    /// The same, by its path.
    pub fn text_at(&mut self, snapshot: &SnapshotId, path: &str) -> io::Result<Option<String>> {
        if path.contains(['\n', '\r', '\0']) || path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Ok(None);
        }
        self.text_of(&format!("{snapshot}:{path}"))
    }

    fn text_of(&mut self, object: &str) -> io::Result<Option<String>> {
        let Some(size) = self.open(object)? else { return Ok(None) };
        if size > LONGEST_TEXT {
            return self.drain(size, &mut io::sink()).map(|()| None);
        }
        let mut bytes = Vec::new();
        self.drain(size, &mut bytes)?;
        Ok(Some(text::decode(&bytes).into_owned()))
    }

    /// Asks for an object, and returns its size if it is there.
    fn open(&mut self, object: &str) -> io::Result<Option<u64>> {
        self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(format!("{object}\n").as_bytes())?;
        let mut header = String::new();
        if self.output.read_line(&mut header)? == 0 {
            return Err(io::Error::other("git stopped while it read the snapshots"));
        }
        Ok(header.split_whitespace().next_back().and_then(|size| size.parse().ok()))
    }

    fn drain(&mut self, size: u64, to: &mut impl Write) -> io::Result<()> {
        io::copy(&mut self.output.by_ref().take(size), to)?;
        self.output.read_exact(&mut [0])
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
