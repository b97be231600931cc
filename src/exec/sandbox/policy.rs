//! What a command may do, as plain data.

use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// `None` leaves the files unconfined.
    pub files: Option<FilePolicy>,
    pub network: Network,
}

/// Everything else can be read, and not written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FilePolicy {
    pub writable: Vec<PathBuf>,
    /// These can't be read.
    pub hidden: Vec<PathBuf>,
    /// These can be read, though they lie inside something hidden.
    pub revealed: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    #[default]
    Open,
    Closed,
}
