//! Sessions on disk: a folder each, with an append-only log and what spilled out of it.

mod log;
mod prune;
mod read;
mod sessions;
pub mod shared;

use std::path::PathBuf;

pub use log::Log;
pub use prune::{prune_now_and_then, prune_snapshots};
use read::Header;
pub use read::LogReader;
pub use sessions::SessionDir;

/// Why a session can't be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum StoreError {
    #[error("no session has been saved in this folder yet")]
    NoneHere,
    #[error("no session is called {0}; `goalgate sessions` lists them")]
    Unknown(String),
    #[error("session {0} is open in another goalgate; quit that one first")]
    InUse(String),
    #[error("session {id} belongs to {}; run goalgate there", folder.display())]
    Elsewhere { id: String, folder: PathBuf },
    #[error("{} is in format {version}, which is newer than this goalgate reads; upgrade to open it", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
}
