//! One agent's surroundings.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Events, Inbox, filling::Filling};
use crate::{
    gate::WorkLog,
    protocol::Event,
    workspace::{self, Tree},
};

/// One agent's surroundings, as its tools and hooks see them.
pub struct Context {
    /// The name that it goes by among other agents. The one that the user talks to is `lead`.
    pub name: String,
    pub(crate) events: Events,
    pub(crate) inbox: Inbox,
    pub(crate) work: WorkLog,
    /// Only the user's own query, and its continuations, may ask the user.
    pub(crate) may_ask: AtomicBool,
    /// Whether it was stopped while the user was being asked about its call.
    pub(crate) was_left_asking: AtomicBool,
    /// The digest of each file as this agent last read or wrote it.
    pub(crate) seen: Mutex<HashMap<PathBuf, u64>>,
    /// The focus of a compaction that is wanted now.
    pub(crate) wants_compaction: Mutex<Option<String>>,
    pub(crate) filling: Mutex<Filling>,
    /// Whether its commands are kept from writing to its tree.
    pub(crate) is_read_only: AtomicBool,
    /// Cancelled once the agent is gone.
    pub(crate) gone: CancellationToken,
    tree: Mutex<Tree>,
}

impl Context {
    pub(crate) fn new(name: &str, tree: Tree, events: Events, work: WorkLog, may_ask: bool) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            events,
            inbox: Inbox::default(),
            work,
            may_ask: may_ask.into(),
            was_left_asking: false.into(),
            seen: Mutex::default(),
            wants_compaction: Mutex::default(),
            filling: Mutex::default(),
            is_read_only: false.into(),
            gone: CancellationToken::new(),
            tree: tree.into(),
        })
    }

    /// The tree that it works in now.
    pub fn tree(&self) -> Tree {
        self.tree.lock().clone()
    }

    /// That tree's folder.
    pub fn folder(&self) -> PathBuf {
        self.tree.lock().root().to_owned()
    }

    pub(crate) fn move_to(&self, tree: Tree) {
        *self.tree.lock() = tree;
    }

    /// Where a path that the model gave really leads.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        let in_home = Path::new(path).strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        workspace::resolve(&self.folder(), in_home.as_deref().unwrap_or(Path::new(path)))
            .map_err(|error| format!("{path}: {error}"))
    }

    /// Tells the user and the gate that one of its calls was refused.
    pub(crate) fn report_denial(&self, subject: &str) {
        let subject = self.events.mask(subject);
        self.work.record_denial(&subject);
        self.events.for_session().emit(Event::Denied { subject });
    }
}
