//! Appends to a session's log. One process at a time holds it.

use std::{
    fs::{File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
    sync::Arc,
};

use super::{Header, LogReader, SessionDir, StoreError, read::VERSION};
use crate::{disk, protocol::Event};

pub struct Log {
    session: SessionDir,
    /// `None` until there is something to keep, so that a look at the dashboard leaves no session behind.
    file: Option<Arc<File>>,
    /// What the disk hasn't taken yet. It is tried again with the next line.
    unwritten: Vec<u8>,
    failure: Option<String>,
    /// Why the disk last refused to keep what it had taken.
    sync_failure: Option<String>,
}

impl Log {
    pub fn new(session: SessionDir, folder: &Path) -> Self {
        let header = Header { version: VERSION, folder: folder.to_string_lossy().as_ref().into() };
        let mut unwritten = serde_json::to_vec(&header).unwrap_or_default();
        unwritten.push(b'\n');
        Self { session, file: None, unwritten, failure: None, sync_failure: None }
    }

    /// Takes over a stored session, and reads it to its end through `each`.
    pub fn reopen(session: SessionDir, each: impl FnMut(&Event)) -> Result<(Self, LogReader), StoreError> {
        let mut reader = LogReader::open(&session)?;
        let file = session.lock()?;
        reader.catch_up(each)?;
        // A line that was being written at a crash would run into the next.
        if file.metadata().is_ok_and(|log| log.len() > reader.offset) {
            file.set_len(reader.offset).map_err(|source| StoreError::Io { path: session.log(), source })?;
        }
        Ok((
            Self { session, file: Some(Arc::new(file)), unwritten: Vec::new(), failure: None, sync_failure: None },
            reader,
        ))
    }

    /// A log that takes every write and keeps none, so that every sync fails.
    pub fn unkept(session: SessionDir) -> io::Result<Self> {
        Ok(Self { file: Some(Arc::new(File::create("/dev/null")?)), ..Self::new(session, Path::new("/")) })
    }

    pub fn is_started(&self) -> bool {
        self.file.is_some() || self.failure.is_some()
    }

    pub fn append(&mut self, line: &str) {
        self.unwritten.extend_from_slice(line.as_bytes());
        self.unwritten.push(b'\n');
        self.flush();
    }

    /// Why the log is behind, if it still is.
    pub fn failure(&mut self) -> Option<String> {
        if self.failure.is_some() {
            self.flush();
        }
        let is_unlinked = self.file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|file| file.nlink() == 0));
        let vanished = || {
            format!("the session's log {} has been deleted, so nothing more can be kept", self.session.log().display())
        };
        self.failure.clone().or(self.sync_failure.clone()).or_else(|| is_unlinked.then(vanished))
    }

    /// Takes the result of syncing [`Self::file`].
    pub fn note_sync(&mut self, result: io::Result<()>) {
        self.sync_failure = result.err().map(|error| self.explain(&error));
    }

    fn flush(&mut self) {
        self.failure = self.write().err().map(|error| self.explain(&error));
    }

    fn explain(&self, error: &io::Error) -> String {
        format!("can't write the session log {}: {error}; free some space, then go on", self.session.log().display())
    }

    fn write(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(self.create()?)),
        };
        while !self.unwritten.is_empty() {
            let written = file.as_ref().write(&self.unwritten)?;
            self.unwritten.drain(..written);
        }
        self.unwritten.shrink_to(64 << 10);
        Ok(())
    }

    fn create(&self) -> io::Result<File> {
        disk::create_private_dir(&self.session.path)?;
        let file = OpenOptions::new().create(true).append(true).mode(0o600).open(self.session.log())?;
        file.lock()?;
        Ok(file)
    }

    /// The file, for syncing on another thread.
    pub fn file(&self) -> Option<Arc<File>> {
        self.file.clone()
    }
}
