//! [`AgentSession`]: the task that owns a conversation and its goal.
//!
//! ```no_run
//! use goalgate::{config::Settings, model::Models, protocol::Event, session::{AgentSession, Options}};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let settings = Settings::load(".".as_ref())?;
//! let models = Models::from_settings(&settings);
//! let mut session = AgentSession::start(settings, models, Options::default())?;
//! session.submit("/goal `cargo test` exits 0")?;
//! while let Some(event) = session.next_event().await {
//!     if let Event::Result(outcome) = event {
//!         println!("{}: {}", outcome.status, outcome.reason);
//!         break;
//!     }
//! }
//! session.close().await;
//! # Ok(()) }
//! ```
//!
//! [`AgentSession::builder`] takes models, a [`Tool`] or a [`Hook`] of your own.

mod actor;
mod assemble;
mod builder;
mod controls;
mod driven;
mod gate_host;
mod goal_hook;
mod guard;
mod intake;
mod mentions;
mod meter;
mod plan;
mod rewind;
mod router;
mod stored;
mod surroundings;
#[cfg(test)]
mod tests;
mod verify;

use std::{
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

pub use builder::SessionBuilder;
pub use driven::{agent_of, models_of};
use tokio::{sync::mpsc, task::JoinHandle};
pub use verify::Verification;

pub use crate::{
    agent::{Agent, Call, Context, Effect, Hook, Stop, Stopping, Tool, ToolResult},
    store::{LogReader, SessionDir, StoreError},
};
use crate::{
    agent::{EventQueue, Inbox, PendingWork},
    config::{ConfigError, Dirs, Settings},
    exec::SandboxState,
    extensions::knowledge,
    goal::GoalState,
    model::Models,
    permission::Rules,
    protocol::{Command, Event, Outcome},
};

/// Each file of settings, instructions, skills, commands and agents that a session would read, with what it would
/// take from it. One that would be skipped has an empty path, and the reason.
pub fn inventory(settings: &Settings) -> Vec<(PathBuf, String)> {
    let complaints = Rules::of(settings).map_or_else(|why| vec![why], |rules| rules.complaints);
    let complaints = complaints.into_iter().map(|complaint| (PathBuf::new(), complaint)).collect();
    [settings.files_read.clone(), complaints, knowledge::inventory(settings)].concat()
}

/// Why a session can't start, or can't take a line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// A setting is wrong.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The session to reopen can't be had.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A rule in `settings.json` is wrong.
    #[error("settings.json: {0}")]
    Rule(String),
    /// The line is no valid command.
    #[error("{0}")]
    Usage(String),
    /// The session has ended, or its events aren't being read.
    #[error("the session isn't taking commands")]
    Closed,
}

/// Which stored session to go on with.
#[derive(Clone, Debug)]
pub enum Reopen {
    /// This folder's latest.
    Latest,
    /// The one with this id.
    Id(String),
}

impl Reopen {
    fn find(&self, dirs: &Dirs, folder: &Path) -> Result<SessionDir, StoreError> {
        match self {
            Self::Latest => SessionDir::latest(dirs, folder),
            Self::Id(id) => SessionDir::find(dirs, id),
        }
    }
}

/// How a session runs. The default is a new, sandboxed session with nobody to ask.
#[derive(Clone, Debug)]
pub struct Options {
    /// A stored session, in place of a new one.
    pub reopen: Option<Reopen>,
    /// Whether someone will answer [`Event::Question`].
    pub attended: bool,
    /// Approves what would be asked. It never lifts a denial.
    pub yes: bool,
    /// How long a question waits while a goal is active.
    pub ask_timeout: Duration,
    /// Whether commands are confined, where the system allows it.
    pub sandbox: bool,
    /// Whether commands are cut off from the network.
    pub offline: bool,
    /// Whether schedules that other sessions made fire in this one. A one-shot run leaves them alone.
    pub takes_up_schedules: bool,
    /// More paths that commands may write to.
    pub allow_write: Vec<PathBuf>,
    /// Paths that commands may read, though the sandbox would hide them.
    pub allow_read: Vec<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            reopen: None,
            attended: false,
            yes: false,
            ask_timeout: Duration::from_secs(600),
            sandbox: true,
            offline: false,
            takes_up_schedules: false,
            allow_write: Vec::new(),
            allow_read: Vec::new(),
        }
    }
}

/// What a front end needs before the first event.
#[non_exhaustive]
pub struct Opening {
    /// The session's id, and where it is kept.
    pub stored: SessionDir,
    /// The worker's model, or the name of the agent that works in its place.
    pub model: String,
    /// Whether commands are confined.
    pub sandbox: SandboxState,
    /// A reopened session's last goal, as it now stands.
    pub goal: Option<GoalState>,
    /// The end of a reopened session's log, conversation included.
    pub recent: Vec<Event>,
}

/// A running session. Keep reading its events: the agent waits while they aren't read.
pub struct AgentSession {
    commands: mpsc::Sender<(u64, Command)>,
    last_command: AtomicU64,
    events: EventQueue,
    inbox: Inbox,
    task: Option<JoinHandle<()>>,
    /// How it began.
    pub opening: Opening,
}

/// A host's own background work. While it is held the gate defers; dropping it ends that without a result.
pub struct BackgroundWork(#[expect(dead_code, reason = "held for its drop")] PendingWork);

impl AgentSession {
    /// Starts the session on the current tokio runtime. It does nothing until it is given a command.
    pub fn start(settings: Settings, models: Models, options: Options) -> Result<Self, SessionError> {
        Self::builder(settings).models(models).options(options).start()
    }

    /// Begins a session that can have models, tools and hooks of your own.
    pub fn builder(settings: Settings) -> SessionBuilder {
        SessionBuilder::new(settings)
    }

    /// What [`Reopen::Id`] takes.
    pub fn id(&self) -> &str {
        &self.opening.stored.id
    }

    /// Submits a line as the user would type it: a message, or a slash command. Since `!command` runs unconfined,
    /// pass on other people's text as a [`Command::Prompt`].
    pub fn submit(&self, line: &str) -> Result<(), SessionError> {
        self.send(Command::parse(line).map_err(SessionError::Usage)?)
    }

    /// Sends a command. This never waits.
    pub fn send(&self, command: Command) -> Result<(), SessionError> {
        self.request(command)?;
        Ok(())
    }

    /// The same, and returns the id that its [`Event::Served`] will quote.
    pub fn request(&self, command: Command) -> Result<u64, SessionError> {
        let id = self.last_command.fetch_add(1, Relaxed) + 1;
        self.commands.try_send((id, command)).map(|()| id).map_err(|_| SessionError::Closed)
    }

    /// Tells the gate that the host has background work running, so that it defers.
    pub fn begin_background_work(&self, what: &str) -> BackgroundWork {
        BackgroundWork(self.inbox.begin_work(what))
    }

    /// Ends that work and wakes the loop with its result. Unlike a user's query, it resets no count.
    pub fn submit_background_result(&self, work: BackgroundWork, result: &str) {
        self.inbox.post_result(result);
        drop(work);
    }

    /// The next event; `None` once the session has ended.
    pub async fn next_event(&mut self) -> Option<Event> {
        while let Some(task) = &mut self.task {
            tokio::select! {
                biased;
                Some(event) = self.events.next() => return Some(event),
                ended = task => {
                    self.task = None;
                    if let Err(error) = ended {
                        return Some(Event::Result(Outcome::error(format!("the session broke down: {error}"))));
                    }
                }
            }
        }
        self.ready_event()
    }

    /// An event that is already waiting.
    pub fn ready_event(&mut self) -> Option<Event> {
        self.events.ready()
    }

    /// Aborts what is in flight, ends every command, and returns the last events.
    pub async fn close(&mut self) -> Vec<Event> {
        let _ = self.send(Command::Quit);
        let mut last = Vec::new();
        while let Some(event) = self.next_event().await {
            last.push(event);
        }
        last
    }
}
