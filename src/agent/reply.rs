//! Gets the model's next reply, and deals with each way in which one can fall short.

use std::{
    collections::HashSet,
    fmt::Display,
    mem,
    ops::ControlFlow::{self, Break, Continue},
    sync::{Arc, Weak},
};

use super::{Agent, ProgressEmitter, history::VOID_PREFIX, tool::OfferedTools};
use crate::{
    model::{Block, ErrorKind, ModelError, Reply, Request, StopReason, ToolUse, text_of},
    protocol::{Event, Outcome},
    text,
};

const FIRST_MAX_TOKENS: u32 = 8_000;
const HIGHEST_MAX_TOKENS: u32 = 32_000;
const MOST_CONTINUATIONS: u32 = 2;
const LONGEST_EARLIER: usize = 30_000;
const MOST_SETBACKS: u32 = 3;
const MOST_PAUSES: u32 = 10;

const GO_ON_FROM_CUT: &str =
    "[Your reply was cut at the output limit, and no call in it ran. Go on from there, in smaller pieces.]";
const CUT_TOO_OFTEN: &str = "its reply was cut at the output limit again and again; ask for less at a time";

pub enum Next {
    Calls(Vec<ToolUse>),
    WantsToStop,
    AskAgain,
}

pub struct TurnState {
    max_tokens: u32,
    /// Replies in a row that were cut at `max_tokens`.
    cuts: u32,
    /// Requests in a row that had to be mended and sent again.
    setbacks: u32,
    /// Replies in a row that the server paused, with no call in them.
    pauses: u32,
    /// This run's last text; `None` before its first reply.
    text: Option<String>,
    /// What it said each time that it would have stopped, had there not been more news.
    earlier: String,
    /// Whether the next reply continues that text.
    unfinished: bool,
    /// The pool whose digest was last compared with the history's.
    checked: Weak<OfferedTools>,
}

impl Default for TurnState {
    fn default() -> Self {
        Self {
            max_tokens: FIRST_MAX_TOKENS,
            cuts: 0,
            setbacks: 0,
            pauses: 0,
            text: None,
            earlier: String::new(),
            unfinished: false,
            checked: Weak::new(),
        }
    }
}

impl TurnState {
    pub(super) fn begin(&mut self) {
        self.cuts = 0;
        self.setbacks = 0;
        self.pauses = 0;
        self.text = None;
        self.earlier = String::new();
    }

    pub(super) fn has_any(&self) -> bool {
        self.text.is_some()
    }

    pub(super) fn set_aside(&mut self) {
        self.earlier = text::tail(&self.answers(), LONGEST_EARLIER).to_owned();
    }

    /// The last text of each turn in this run, so that a helper's answer isn't lost to a later "noted".
    pub fn answers(&self) -> String {
        if self.earlier.ends_with(self.text()) {
            self.earlier.clone()
        } else {
            format!("{}\n\n{}", self.earlier, self.text()).trim_start().to_owned()
        }
    }

    pub fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }
}

impl Agent {
    pub(super) async fn next_reply(&mut self) -> ControlFlow<Outcome, Next> {
        let pool = self.tools.pool();
        self.note_prefix(&pool);
        let messages = self.history.messages();
        let max_tokens = self.window.fit_reply(self.turn.max_tokens, self.history.tokens());
        let request = Request { system: &self.system, tools: &pool.specs, messages, max_tokens, schema: None };
        match self.model.complete(&request, &ProgressEmitter::streaming(&self.context.events)).await {
            Ok(reply) => {
                self.history.calibrate(reply.usage.prompt());
                for hook in self.hooks.iter() {
                    hook.spent(reply.usage.spent());
                }
                self.take(reply)
            }
            Err(error) => self.recover(error),
        }
    }

    fn note_prefix(&mut self, pool: &Arc<OfferedTools>) {
        if self.history.prefix().is_some() && self.turn.checked.ptr_eq(&Arc::downgrade(pool)) {
            return;
        }
        let prefix = serde_json::to_string(&(&self.system, &pool.specs)).unwrap_or_default();
        let digest = text::digest(&prefix);
        if self.history.prefix() != Some(&digest) {
            self.record(Event::Prefix { digest });
        }
        self.history.prefix_bytes = prefix.len();
        self.turn.checked = Arc::downgrade(pool);
    }

    fn take(&mut self, mut reply: Reply) -> ControlFlow<Outcome, Next> {
        // A server refuses a history in which two calls have one id, though it may have made them itself.
        let mut ids = HashSet::new();
        for (at, block) in reply.content.iter_mut().enumerate() {
            if let Block::ToolUse(call) = block
                && !ids.insert(call.id.clone())
            {
                call.id = format!("{}_{at}", call.id);
            }
        }
        match reply.stop {
            StopReason::Finished | StopReason::Paused => {
                let calls: Vec<_> = reply.content.iter().filter_map(Block::as_call).cloned().collect();
                self.keep(reply.content);
                self.turn.cuts = 0;
                self.turn.setbacks = 0;
                let is_paused = calls.is_empty() && reply.stop == StopReason::Paused;
                self.turn.pauses = if is_paused { self.turn.pauses + 1 } else { 0 };
                if !calls.is_empty() {
                    Continue(Next::Calls(calls))
                } else if self.turn.pauses > MOST_PAUSES {
                    Break(self.failure(format!("the server paused its turn more than {MOST_PAUSES} times in a row")))
                } else if is_paused {
                    self.note("[Your turn was paused. Go on.]");
                    Continue(Next::AskAgain)
                } else {
                    Continue(Next::WantsToStop)
                }
            }
            StopReason::MaxTokens => self.take_cut(reply.content),
            StopReason::WindowFull => {
                self.recover(ModelError::new(ErrorKind::Overflow { window: None }, "the context window is full"))
            }
            StopReason::Invalid => self.discard("the server discarded its output again and again"),
            StopReason::Refused(why) => {
                let message = format!("it declined to answer. {why}");
                self.recover(ModelError::new(ErrorKind::Fatal, message.trim_end()))
            }
        }
    }

    /// First with more room; then keeping the text and asking for the rest. A truncated call never runs.
    fn take_cut(&mut self, mut content: Vec<Block>) -> ControlFlow<Outcome, Next> {
        self.turn.cuts += 1;
        if self.turn.cuts == 1 {
            self.turn.max_tokens = HIGHEST_MAX_TOKENS.min(self.turn.max_tokens * 2);
            self.context.events.emit(Event::Discarded);
            return Continue(Next::AskAgain);
        }
        content.retain(|block| block.as_text().is_some());
        self.keep(content);
        self.turn.unfinished = true;
        if self.turn.cuts > 1 + MOST_CONTINUATIONS {
            return Break(self.failure(CUT_TOO_OFTEN));
        }
        self.note(GO_ON_FROM_CUT);
        Continue(Next::AskAgain)
    }

    /// The service refuses empty blocks and messages, so none is kept.
    fn keep(&mut self, mut content: Vec<Block>) {
        let said = text_of(&content);
        let text = self.turn.text.get_or_insert_default();
        if mem::take(&mut self.turn.unfinished) {
            *text += &said;
        } else if !said.trim().is_empty() {
            *text = said;
        }
        content.retain(|block| block.as_text().is_none_or(|text| !text.trim().is_empty()));
        if content.iter().all(Block::is_thinking) {
            self.context.events.emit(Event::Discarded);
        } else {
            self.record(Event::Assistant { content });
        }
    }

    fn discard(&mut self, why: &str) -> ControlFlow<Outcome, Next> {
        self.context.events.emit(Event::Discarded);
        self.turn.setbacks += 1;
        if self.turn.setbacks > MOST_SETBACKS { Break(self.failure(why)) } else { Continue(Next::AskAgain) }
    }

    fn recover(&mut self, error: ModelError) -> ControlFlow<Outcome, Next> {
        self.discard(&error.message)?;
        match error.kind {
            // The hook that tests the budgets ends the run.
            ErrorKind::OverBudget => {}
            ErrorKind::Overflow { window } => {
                self.window.learn(window, self.history.tokens());
                self.history.overflowed = true;
            }
            ErrorKind::StaleThinking => self.record(Event::Prefix { digest: VOID_PREFIX.into() }),
            ErrorKind::Fatal if self.turn.max_tokens > FIRST_MAX_TOKENS && error.message.contains("_tokens") => {
                self.turn.max_tokens /= 2;
            }
            _ => return Break(self.failure(error)),
        }
        Continue(Next::AskAgain)
    }

    fn failure(&self, what: impl Display) -> Outcome {
        Outcome::error(format!("worker ({}): {what}", self.model.id()))
    }
}
