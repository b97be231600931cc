//! Reads a log in bounded memory, parsing only the lines that the reader needs.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{SessionDir, StoreError};
use crate::{protocol::Event, text};

pub const VERSION: u32 = 1;

/// How much of the log's end a reopened dashboard shows, even if it was compacted since.
const SHOWN_BYTES: u64 = 1 << 20;

/// The long lines, which say nothing of how a session stands.
const CONVERSATION: [&str; 5] = ["assistant", "tool_finished", "user", "compacted", "agent"];

/// A log's first line.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "session")]
pub struct Header {
    pub version: u32,
    #[serde(default)]
    pub folder: PathBuf,
}

/// Reads a stored session's log, and can go on as it grows.
pub struct LogReader {
    path: PathBuf,
    header: Header,
    /// The end of the last whole line.
    pub(super) offset: u64,
    /// Lines that couldn't be read.
    pub(crate) damaged: usize,
    first_words: String,
    history_start: u64,
    shown_start: u64,
}

fn kind_of(line: &[u8]) -> &[u8] {
    line.strip_prefix(b"{\"type\":\"").and_then(|rest| rest.split(|&byte| byte == b'"').next()).unwrap_or_default()
}

fn is_conversation(kind: &[u8]) -> bool {
    CONVERSATION.iter().any(|name| name.as_bytes() == kind)
}

impl LogReader {
    /// Reads the header alone.
    pub fn open(session: &SessionDir) -> Result<Self, StoreError> {
        let path = session.log();
        let mut line = Vec::new();
        let header = File::open(&path).and_then(|file| BufReader::new(file).read_until(b'\n', &mut line));
        let header = header.and_then(|_| Ok(serde_json::from_slice::<Header>(&line)?));
        let header = header.map_err(|source| StoreError::Io { path: path.clone(), source })?;
        if header.version > VERSION {
            return Err(StoreError::Newer { path, version: header.version });
        }
        let offset = line.len() as u64;
        Ok(Self {
            path,
            header,
            offset,
            damaged: 0,
            first_words: String::new(),
            history_start: offset,
            shown_start: offset,
        })
    }

    /// Calls `each` with every whole line from `start`, and its offset.
    fn lines(path: &Path, start: u64, mut each: impl FnMut(&[u8], u64)) -> Result<u64, StoreError> {
        let mut read = || -> io::Result<u64> {
            let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
            let mut offset = file.seek(SeekFrom::Start(start))?;
            let mut line = Vec::new();
            while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                each(&line, offset);
                offset += line.len() as u64;
                line.clear();
            }
            Ok(offset)
        };
        read().map_err(|source| StoreError::Io { path: path.to_owned(), source })
    }

    /// Gives `each` the events written since the last call, but for the conversation's own.
    pub fn catch_up(&mut self, mut each: impl FnMut(&Event)) -> Result<(), StoreError> {
        let shown_from = fs::metadata(&self.path).map_or(0, |log| log.len().saturating_sub(SHOWN_BYTES));
        self.offset = Self::lines(&self.path, self.offset, |line, offset| {
            if offset <= shown_from {
                self.shown_start = offset;
            }
            let kind = kind_of(line);
            if kind == b"compacted" {
                self.history_start = offset;
            } else if kind == b"user" && self.first_words.is_empty() {
                if let Ok(Event::User { text, .. }) = serde_json::from_slice(line) {
                    self.first_words = text::brief(&text, 200);
                }
            } else if !is_conversation(kind) {
                match serde_json::from_slice(line) {
                    Ok(event) => each(&event),
                    Err(_) => self.damaged += 1,
                }
            }
        })?;
        Ok(())
    }

    /// How the conversation began.
    pub fn first_words(&self) -> &str {
        &self.first_words
    }

    /// The session's working folder.
    pub fn folder(&self) -> &Path {
        &self.header.folder
    }

    /// The events that rebuild the history and the recent transcript. Call `catch_up` first.
    pub(crate) fn recent(&mut self) -> Result<Vec<Event>, StoreError> {
        let mut events = Vec::new();
        Self::lines(&self.path, self.history_start.min(self.shown_start), |line, offset| {
            let kind = kind_of(line);
            if offset < self.shown_start && kind == b"agent" {
                return;
            }
            match serde_json::from_slice(line) {
                Ok(event) => events.push(event),
                // `catch_up` has counted the others.
                Err(_) => self.damaged += usize::from(is_conversation(kind)),
            }
        })?;
        Ok(events)
    }
}
