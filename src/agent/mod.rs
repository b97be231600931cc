//! The one loop, for the lead and for every agent that it starts.
//!
//! A mechanism is a [`Tool`], a [`Hook`] or a message in the [`Inbox`]. Adding one doesn't edit the loop.
//!
//! To stop a run, drop its future and call [`Agent::end`]. That may happen at any `await`, so all code here waits
//! first and commits last.

mod arguments;
mod calls;
mod compaction;
mod context;
mod driver;
mod events;
mod filling;
mod history;
mod hook;
mod images;
mod inbox;
mod limits;
mod nudge;
mod registry;
mod reply;
mod spawn;
mod tool;
mod window;

use std::{
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
};

pub use calls::answer;
pub use compaction::Compaction;
pub use context::Context;
pub use driver::Driver;
pub use events::{EventQueue, Events, ProgressEmitter, ShownHelpers};
pub use history::History;
pub use hook::{Advice, Call, Hook, Stop, Stopping};
pub use inbox::{Inbox, PendingWork};
pub use limits::{RepeatLimit, TurnLimit};
pub use nudge::Nudge;
pub use registry::ToolRegistry;
use reply::{Next, TurnState};
pub use spawn::{AgentSpec, Extension, Reaction, Spawner, ToolSet};
pub use tool::{AnyTool, Effect, Tool, ToolResult};
pub use window::Window;

use crate::{
    model::{Message, Model, ToolSpec},
    protocol::{Activity, Event, Origin, Outcome, Status},
};

/// A model in its loop, as a [`Hook`] sees it.
pub struct Agent {
    pub(crate) history: History,
    pub(crate) context: Arc<Context>,
    model: Arc<dyn Model>,
    /// With one, the model and the tools are never called.
    driver: Option<Arc<dyn Driver>>,
    window: Arc<Window>,
    system: String,
    pub(crate) tools: ToolRegistry,
    /// The tools of every request, fixed by the first.
    specs: Option<Arc<[ToolSpec]>>,
    /// Called in order.
    hooks: Arc<[Arc<dyn Hook>]>,
    pub(crate) turn: TurnState,
}

impl Drop for Agent {
    /// Ends its background jobs.
    fn drop(&mut self) {
        self.context.gone.cancel();
    }
}

impl Agent {
    pub(crate) fn new(
        context: Arc<Context>,
        model: Arc<dyn Model>,
        window: Arc<Window>,
        system: String,
        tools: ToolRegistry,
        hooks: Vec<Arc<dyn Hook>>,
    ) -> Self {
        Self {
            history: History::default(),
            context,
            model,
            window,
            system,
            tools,
            specs: None,
            driver: None,
            hooks: hooks.into(),
            turn: TurnState::default(),
        }
    }

    /// Its surroundings.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Its conversation so far.
    pub fn messages(&self) -> &[Message] {
        self.history.messages()
    }

    /// Another model can't use this one's thinking.
    pub(crate) fn use_model(&mut self, model: Arc<dyn Model>, window: Arc<Window>) {
        if model.id() != self.model.id() {
            self.record(Event::Prefix { digest: history::VOID_PREFIX.into() });
            self.window = window;
        }
        self.model = model;
    }

    /// Works on what is in the inbox until a hook, or the lack of one, ends the run.
    pub(crate) async fn run(&mut self) -> Outcome {
        self.turn.begin();
        loop {
            if let Break(outcome) = self.step().await {
                return outcome;
            }
        }
    }

    async fn step(&mut self) -> ControlFlow<Outcome> {
        self.context.events.room().await;
        self.context.events.set_activity(Activity::Working);
        self.read_mail().await?;
        for hook in self.hooks.clone().iter() {
            hook.before_model(self).await?;
        }
        let next = match self.driver.clone() {
            Some(driver) => self.drive(&*driver).await?,
            None => self.next_reply().await?,
        };
        match next {
            Next::AskAgain => {}
            Next::Calls(calls) => self.run_calls(calls).await,
            Next::WantsToStop => self.try_to_stop().await?,
        }
        Continue(())
    }

    async fn read_mail(&mut self) -> ControlFlow<Outcome> {
        let mut accepted = false;
        let mut refusal = None;
        // A message stays in the inbox while hooks look at it, so that a stop meanwhile doesn't lose it.
        while let Some((origin, typed)) = self.context.inbox.peek() {
            let admitted = self.admit(origin, typed.clone()).await;
            self.context.inbox.take();
            match admitted {
                Ok(text) => {
                    accepted |= origin != Origin::Note;
                    self.hooks.iter().filter(|_| origin == Origin::User).for_each(|hook| hook.heard(&typed));
                    self.record(Event::User { origin, text });
                }
                Err(reason) => refusal = Some(reason),
            }
        }
        match refusal {
            Some(reason) if !accepted && !self.turn.has_any() => return Break(Outcome::refused(reason)),
            Some(reason) => self.context.events.emit(Event::notice(reason)),
            None => {}
        }
        Continue(())
    }

    async fn admit(&self, origin: Origin, mut text: String) -> Result<String, String> {
        if origin.is_query() {
            for hook in self.hooks.iter() {
                hook.user_prompt_submit(&mut text).await?;
            }
        }
        if origin.is_query() || origin == Origin::Schedule {
            for hook in self.hooks.iter() {
                hook.begin_query();
            }
            self.model.begin_query();
        }
        Ok(text)
    }

    async fn try_to_stop(&mut self) -> ControlFlow<Outcome> {
        loop {
            let background = self.context.inbox.is_outstanding();
            let decision = if background { Stop::Wait } else { Stop::End(Outcome::done()) };
            let mut stopping = Stopping {
                messages: self.history.messages(),
                last_text: self.turn.text(),
                background,
                open_work: Vec::new(),
                decision,
                flaw: self.turn.flaw,
            };
            for hook in self.hooks.iter() {
                hook.stop(&mut stopping).await;
            }
            match stopping.decision {
                Stop::End(outcome) => return Break(outcome),
                Stop::Block(text) => {
                    self.record(Event::User { origin: Origin::Gate, text });
                    return Continue(());
                }
                Stop::Wait if self.context.inbox.has_news() => {
                    self.turn.set_aside();
                    return Continue(());
                }
                Stop::Wait => {
                    self.context.events.set_activity(Activity::Waiting);
                    self.context.inbox.wait().await;
                }
            }
        }
    }

    /// Closes a run, however it ended: every call gets its result, and the hooks hear of it.
    pub(crate) async fn end(&mut self, mut outcome: Outcome) -> Outcome {
        self.answer_open_calls();
        if outcome.status != Status::Refused {
            outcome.text = self.turn.text().to_owned();
        }
        for hook in self.hooks.iter() {
            hook.ended(&mut outcome).await;
        }
        outcome
    }

    /// The only way in which the history changes, so that replaying the log rebuilds it exactly.
    pub(crate) fn record(&mut self, event: Event) {
        self.context.events.emit_and(event, |event| self.history.apply(event));
    }

    /// Adds the harness's own words to the conversation.
    pub fn note(&mut self, text: impl Into<String>) {
        self.record(Event::User { origin: Origin::Note, text: text.into() });
    }
}
