//! Which agent a session was driving, and its own id for the conversation.

use std::{fs, io, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{disk, store::SessionDir};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SavedAgent {
    /// As the user gave it.
    pub agent: String,
    pub session: String,
    /// What it last said that this conversation has cost, in US dollars.
    pub cost: f64,
}

fn path(session: &SessionDir) -> PathBuf {
    session.path.join("agent.v1.json")
}

impl SavedAgent {
    pub fn read(session: &SessionDir) -> Option<Self> {
        serde_json::from_str(&disk::read_optional(&path(session)).ok()??).ok()
    }

    pub fn write(&self, session: &SessionDir) -> io::Result<()> {
        disk::write_private(&path(session), serde_json::to_vec(self)?)
    }

    /// For a session that goes on with our own worker.
    pub fn forget(session: &SessionDir) {
        let _ = fs::remove_file(path(session));
    }
}
