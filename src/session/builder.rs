//! Choosing what a session is made of, and starting it.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::{
    AgentSession, Opening, Options, SessionError, actor::SessionActor, assemble::Services, models_of, stored::Stored,
};
use crate::{
    agent::{AnyTool, Events, History, Hook, Tool},
    config::Settings,
    model::Models,
    protocol::Event,
};

const COMMAND_QUEUE: usize = 1024;

/// Makes an [`AgentSession`].
pub struct SessionBuilder(pub(super) Parts);

pub(super) struct Parts {
    pub settings: Settings,
    pub models: Models,
    pub options: Options,
    pub tools: Vec<Arc<dyn AnyTool>>,
    pub hooks: Vec<Arc<dyn Hook>>,
}

impl SessionBuilder {
    pub(super) fn new(settings: Settings) -> Self {
        let models = models_of(&settings);
        Self(Parts { settings, models, options: Options::default(), tools: Vec::new(), hooks: Vec::new() })
    }

    /// Models of your own, in place of those that the settings name.
    pub fn models(self, models: Models) -> Self {
        Self(Parts { models, ..self.0 })
    }

    /// How the session runs.
    pub fn options(self, options: Options) -> Self {
        Self(Parts { options, ..self.0 })
    }

    /// Offers the lead a tool of your own. It meets the same rules as the built-in ones.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.0.tools.push(Arc::new(tool));
        self
    }

    /// Adds a hook to every agent. It comes after the user's scripts, and before the permissions and the gate.
    pub fn hook(mut self, hook: impl Hook + 'static) -> Self {
        self.0.hooks.push(Arc::new(hook));
        self
    }

    /// Starts the session on the current tokio runtime. It does nothing until it is given a command.
    pub fn start(self) -> Result<AgentSession, SessionError> {
        self.start_replaying(|_| {})
    }

    /// The same. A reopened session first gives `replay` its whole log but for the conversation, so that a front end
    /// can rebuild what it shows.
    pub fn start_replaying(self, replay: impl FnMut(&Event)) -> Result<AgentSession, SessionError> {
        let mut parts = self.0;
        let Stored { dir, log, mut restored, recent } = match &parts.options.reopen {
            Some(which) => Stored::reopen(&mut parts.settings, which, replay)?,
            None => Stored::new(&parts.settings),
        };
        let (events, queue) = Events::new(log, parts.settings.secrets.clone());
        events.emit(Event::SessionStarted { id: dir.id.clone() });
        let cut_off = std::mem::take(&mut restored.cut_off);
        let services = Arc::new(Services::new(parts, dir.clone(), restored, events)?);
        let mut history = History::default();
        for event in &recent {
            history.apply(event);
        }
        let opening = Opening {
            stored: dir,
            model: services.settings.agent().unwrap_or(services.models.worker.id()).to_owned(),
            sandbox: services.bash.executor.sandbox_state(),
            goal: services.gate.goal(),
            recent,
        };
        let inbox = services.lead.inbox.clone();
        let (commands, receiver) = mpsc::channel(COMMAND_QUEUE);
        let task = tokio::spawn(async move { SessionActor::new(services, history, receiver).serve(cut_off).await });
        Ok(AgentSession { commands, last_command: 0.into(), events: queue, inbox, task: Some(task), opening })
    }
}
