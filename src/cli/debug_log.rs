//! `GOALGATE_LOG=debug`: a log beside the session's own, with each request and reply, and with keys masked.

use std::{
    fs::{DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use goalgate::config::Secrets;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

/// The folder of the session that is on show, and its keys.
static DESTINATION: Mutex<Option<(PathBuf, Secrets)>> = Mutex::new(None);

pub fn install() -> Result<(), String> {
    let Some(level) = std::env::var("GOALGATE_LOG").ok().filter(|level| !level.is_empty()) else { return Ok(()) };
    let level: LevelFilter = level
        .parse()
        .map_err(|_| format!("GOALGATE_LOG is `{level}` in the environment; expected debug, trace or off"))?;
    // The HTTP crates' own lines could hold a header.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let subscriber = tracing_subscriber::fmt().with_max_level(level).with_writer(|| Entry).finish().with(ours);
    tracing::subscriber::set_global_default(subscriber).map_err(|error| error.to_string())
}

pub fn direct_to(session_folder: &Path, secrets: &Secrets) {
    *DESTINATION.lock() = Some((session_folder.to_owned(), secrets.clone()));
}

/// Each entry comes in one write, so no key is split between two.
struct Entry;

impl Write for Entry {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        if let Some((folder, secrets)) = &*DESTINATION.lock() {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut file = File::options().create(true).append(true).mode(0o600).open(folder.join("debug.log"))?;
            file.write_all(secrets.mask(&String::from_utf8_lossy(entry)).as_bytes())?;
        }
        Ok(entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
