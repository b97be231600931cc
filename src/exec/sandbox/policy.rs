//! What a command may do, as plain data.

use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// `None` leaves the files unconfined, and lets the command signal any process.
    pub files: Option<FilePolicy>,
    pub network: Network,
}

/// Everything else can be read, and not written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FilePolicy {
    /// The first is the tree, if that is one of them. None has a link in it, so a link that is put in one's place later leads nowhere.
    pub writable: Vec<PathBuf>,
    /// These can't be read, nor written through a writable folder that holds `home`.
    pub hidden: Vec<PathBuf>,
    /// These can be read, though they lie inside something hidden.
    pub revealed: Vec<PathBuf>,
    /// Sockets, and folders of them, that lead out of the sandbox.
    pub closed_sockets: Vec<PathBuf>,
    pub home: PathBuf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Network {
    #[default]
    Open,
    Closed,
}
