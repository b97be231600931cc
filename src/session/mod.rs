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

mod actor;
mod assemble;
mod gate;
mod meter;
mod router;

use std::{path::PathBuf, sync::Arc, time::Duration};

use actor::SessionActor;
use assemble::Services;
use router::CommandRouter;
use tokio::{sync::mpsc, task::JoinHandle};

pub use crate::store::StoreError;
use crate::{
    agent::{Context, Events, History, Inbox, PendingWork},
    config::{ConfigError, Settings},
    exec::SandboxState,
    model::Models,
    protocol::{Command, Event, Outcome, Summary},
    store::{Log, Reader, SessionDir},
    text,
};

const EVENT_QUEUE: usize = 256;
const COMMAND_QUEUE: usize = 1024;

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
        }
    }
}

/// What a front end needs before the first event.
pub(crate) struct Opening {
    pub dir: SessionDir,
    pub sandbox: SandboxState,
    pub summary: Summary,
    /// The end of a reopened session's log.
    pub recent: Vec<Event>,
    /// Shown before anything else.
    pub greeting: Option<&'static str>,
}

/// A running session. Keep reading its events: the agent waits while they aren't read.
pub struct AgentSession {
    commands: mpsc::Sender<Command>,
    events: mpsc::Receiver<Event>,
    inbox: Inbox,
    task: Option<JoinHandle<()>>,
    pub(crate) opening: Opening,
}

/// A host's own background work. While it is held the gate defers; dropping it ends that without a result.
pub struct BackgroundWork(#[expect(dead_code, reason = "held for its drop")] PendingWork);

impl AgentSession {
    /// Starts the session on the current tokio runtime. It does nothing until it is given a command.
    pub fn start(mut settings: Settings, models: Models, options: Options) -> Result<Self, SessionError> {
        let Stored { dir, log, summary, recent } = match &options.reopen {
            Some(which) => Stored::reopen(&mut settings, which)?,
            None => Stored::new(&settings),
        };
        let (event_sender, events) = mpsc::channel(EVENT_QUEUE);
        let (commands, command_receiver) = mpsc::channel(COMMAND_QUEUE);
        let outlet = Events::new(event_sender, log, summary, settings.secrets.clone());
        let context = Context::new("lead", settings.folder.clone(), outlet.clone(), true);
        let services = Arc::new(Services::new(settings, models, &options, dir.clone(), outlet.clone())?);
        let mut history = History::default();
        for event in &recent {
            history.apply(event);
        }

        let opening = Opening {
            dir,
            sandbox: services.commands.executor.sandbox.state,
            summary: outlet.summary().clone(),
            recent,
            greeting: None,
        };
        let inbox = context.inbox.clone();
        let task = tokio::spawn(async move {
            let (mut lead, extensions) = services.lead(context.clone()).await;
            lead.history = history;
            let router = CommandRouter { lead: context, services, extensions };
            SessionActor::new(lead, router, command_receiver).serve().await;
        });
        Ok(Self { commands, events, inbox, task: Some(task), opening })
    }

    /// Submits a line as the user would type it: a message, or a slash command.
    pub fn submit(&self, line: &str) -> Result<(), SessionError> {
        self.send(Command::parse(line).map_err(SessionError::Usage)?)
    }

    /// Sends a command. This never waits.
    pub fn send(&self, command: Command) -> Result<(), SessionError> {
        self.commands.try_send(command).map_err(|_| SessionError::Closed)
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
                Some(event) = self.events.recv() => return Some(event),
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
    pub(crate) fn ready_event(&mut self) -> Option<Event> {
        self.events.try_recv().ok()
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

/// A session's log, and what it held.
struct Stored {
    dir: SessionDir,
    log: Log,
    summary: Summary,
    recent: Vec<Event>,
}

impl Stored {
    fn new(settings: &Settings) -> Self {
        let dir = SessionDir::new(&settings.dirs, &settings.folder);
        Self { log: Log::new(dir.clone(), &settings.folder), dir, summary: Summary::default(), recent: Vec::new() }
    }

    fn reopen(settings: &mut Settings, which: &Reopen) -> Result<Self, StoreError> {
        let dir = match which {
            Reopen::Latest => SessionDir::latest(&settings.dirs, &settings.folder)?,
            Reopen::Id(id) => SessionDir::find(&settings.dirs, id)?,
        };
        if !dir.path.starts_with(settings.dirs.project(&settings.folder)) {
            return Err(StoreError::Elsewhere { folder: Reader::open(&dir)?.header.folder, id: dir.id });
        }
        let (log, mut reader) = Log::reopen(dir.clone())?;
        let recent = reader.recent()?;
        if reader.damaged > 0 {
            let lines = text::count(reader.damaged, "line");
            settings.notices.push(format!("{lines} of {} couldn't be read.", dir.log().display()));
        }
        reader.summary.settle();
        Ok(Self { dir, log, summary: reader.summary, recent })
    }
}
