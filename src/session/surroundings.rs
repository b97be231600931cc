//! What a new colleague would ask first: the date, the branch, what is uncommitted, and the sandbox's limits.

use std::{
    ops::ControlFlow::{self, Continue},
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;

use crate::{
    agent::{Agent, Hook},
    disk,
    exec::Executor,
    protocol::{Outcome, lead_in},
    text,
    workspace::git,
};

const MOST_FILES: usize = 15;
/// The first request isn't kept waiting for a huge tree.
const PATIENCE: Duration = Duration::from_millis(500);

/// Tells the lead once in each process. It is a message, so that the system prompt stays the same from day to day.
pub struct Surroundings {
    folder: PathBuf,
    executor: Arc<Executor>,
    told: OnceLock<String>,
}

impl Surroundings {
    pub fn new(folder: PathBuf, executor: Arc<Executor>) -> Self {
        Self { folder, executor, told: OnceLock::new() }
    }

    async fn repository(&self) -> String {
        let Some(branch) = git::branch(&self.folder) else { return "Not a git repository.".into() };
        let folder = self.folder.clone();
        match tokio::time::timeout(PATIENCE, disk::blocking(move || git::uncommitted(&folder))).await {
            Ok(Ok(files)) if files.is_empty() => format!("Branch {branch}, nothing uncommitted."),
            Ok(Ok(files)) => format!("Branch {branch}. Uncommitted: {}.", text::list(&files, MOST_FILES)),
            _ => format!("Branch {branch}."),
        }
    }
}

#[async_trait]
impl Hook for Surroundings {
    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        if self.told.get().is_none() {
            let repository = self.repository().await;
            let (date, sandbox) = (jiff::ZonedDateTime::now().date(), self.executor.sandbox.in_words());
            agent.note(self.told.get_or_init(|| format!("{} {date}. {repository} {sandbox}", lead_in::SURROUNDINGS)));
        }
        Continue(())
    }

    fn pinned(&self) -> Option<String> {
        self.told.get().map(|told| format!("At the start: {told}"))
    }
}
