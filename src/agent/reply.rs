//! Gets the model's next reply, and deals with each way in which one can fall short.

use std::{
    collections::HashSet,
    fmt::Display,
    mem,
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Agent, ProgressEmitter, history::VOID_PREFIX, nudge::Flaw};
use crate::{
    model::{Block, ErrorKind, ModelError, OutputRoom, Reply, Request, StopReason, ToolSpec, ToolUse, text_of},
    protocol::{Event, Outcome, lead_in::REMINDER},
    text,
};

/// A job that is waited for may well outlast a short cache.
const WAIT_FOR_A_JOB: Duration = Duration::from_secs(10 * 60);
const MOST_CONTINUATIONS: u32 = 2;
const LONGEST_EARLIER: usize = 30_000;
const MOST_SETBACKS: u32 = 3;
const MOST_PAUSES: u32 = 10;

const GO_ON_FROM_CUT: &str =
    "Your reply was cut at the output limit, and no call in it ran. Go on from there, in smaller pieces.";
const CUT_TOO_OFTEN: &str = "its reply was cut at the output limit again and again; ask for less at a time";

pub enum Next {
    Calls(Vec<ToolUse>),
    WantsToStop,
    AskAgain,
}

#[derive(Default)]
pub struct TurnState {
    /// With the id of the model that it is for.
    room: Option<(String, OutputRoom)>,
    /// When this run's last call to the model ended, or else when the run began.
    last_call: Option<Instant>,
    /// The longest that a run has gone between two calls.
    longest_gap: Duration,
    /// What is wrong with the last reply, if it had no call.
    pub(super) flaw: Option<Flaw>,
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
}

impl TurnState {
    fn room(&mut self, model: &str) -> &mut OutputRoom {
        self.room.take_if(|(id, _)| id != model);
        &mut self.room.get_or_insert_with(|| (model.to_owned(), OutputRoom::for_model(model))).1
    }

    pub(super) fn begin(&mut self) {
        self.last_call = Some(Instant::now());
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
        let specs = self.fix_prefix();
        let wanted = self.turn.room(self.model.id()).tokens();
        let max_tokens = self.window.fit_reply(wanted, self.history.tokens());
        let expected_wait = self.expected_wait();
        let request =
            Request { tools: &specs, expected_wait, ..Request::new(&self.system, self.history.messages(), max_tokens) };
        let answered = self.model.complete(&request, &ProgressEmitter::streaming(&self.context.events)).await;
        self.turn.last_call = Some(Instant::now());
        let mut reply = match answered {
            Ok(reply) => reply,
            Err(error) => return self.recover(error),
        };
        for hook in self.hooks.iter() {
            hook.spent(reply.usage.spent());
        }
        if self.history.was_cut(&reply.usage) {
            return self.recover_from_silent_cut(reply.usage.prompt());
        }
        self.history.calibrate(reply.usage.prompt());
        self.tools.unwrap_calls(&mut reply.content);
        self.turn.flaw = Flaw::of(&text_of(&reply.content), &self.tools).filter(|_| !self.turn.unfinished);
        self.take(reply)
    }

    /// The next wait may be twice the longest so far.
    fn expected_wait(&mut self) -> Duration {
        let gap = self.turn.last_call.map_or(Duration::ZERO, |last| last.elapsed());
        self.turn.longest_gap = self.turn.longest_gap.max(gap);
        let for_jobs = if self.context.inbox.is_outstanding() { WAIT_FOR_A_JOB } else { Duration::ZERO };
        for_jobs.max(self.turn.longest_gap * 2)
    }

    /// The reply was made without the start of the conversation, which holds the goal, so it is dropped.
    fn recover_from_silent_cut(&mut self, window: u64) -> ControlFlow<Outcome, Next> {
        let error = ModelError::cut_in_silence(window);
        self.discard(&error.message)?;
        if self.history.bytes_in(window) < 2 * self.history.prefix_bytes {
            return Break(self.failure(error));
        }
        self.context.events.for_session().emit(Event::notice(format!("Compacting often, since {error}.")));
        self.window.lower(window);
        self.history.overflowed = true;
        Continue(Next::AskAgain)
    }

    /// Returns the request's tools. Thinking is bound to them and to the system prompt, so the log notes their digest.
    fn fix_prefix(&mut self) -> Arc<[ToolSpec]> {
        if let Some(specs) = self.specs.clone().filter(|_| self.history.prefix().is_some()) {
            return specs;
        }
        let specs = self.specs.get_or_insert_with(|| self.tools.specs().into()).clone();
        let prefix = serde_json::to_string(&(&self.system, &specs)).unwrap_or_default();
        let digest = text::digest(&prefix);
        if self.history.prefix() != Some(&digest) {
            self.record(Event::Prefix { digest });
        }
        self.history.prefix_bytes = prefix.len();
        specs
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
                    self.note(format!("{REMINDER} Your turn was paused. Go on."));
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

    /// Each cut earns more room. After the first, the text is kept and the rest is asked for.
    /// A truncated call never runs.
    fn take_cut(&mut self, mut content: Vec<Block>) -> ControlFlow<Outcome, Next> {
        self.turn.cuts += 1;
        let has_more_room = self.turn.room(self.model.id()).grow();
        if self.turn.cuts == 1 && has_more_room {
            self.context.events.emit(Event::Discarded);
            return Continue(Next::AskAgain);
        }
        content.retain(|block| block.as_text().is_some());
        self.keep(content);
        self.turn.unfinished = true;
        if self.turn.cuts > 1 + MOST_CONTINUATIONS {
            return Break(self.failure(CUT_TOO_OFTEN));
        }
        self.note(format!("{REMINDER} {GO_ON_FROM_CUT}"));
        Continue(Next::AskAgain)
    }

    /// The service refuses empty blocks and messages, so none is kept.
    pub(crate) fn keep(&mut self, mut content: Vec<Block>) {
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
        if error.kind == ErrorKind::TooMuchRoom && self.turn.room(self.model.id()).shrink(&error) {
            return Continue(Next::AskAgain);
        }
        self.discard(&error.message)?;
        match error.kind {
            // The hook that tests the budgets ends the run.
            ErrorKind::OverBudget => {}
            ErrorKind::Overflow { window } => {
                self.window.learn(window, self.history.tokens());
                self.history.overflowed = true;
            }
            ErrorKind::StaleThinking => self.record(Event::Prefix { digest: VOID_PREFIX.into() }),
            ErrorKind::BadImage if self.history.images() > 0 => {
                self.drop_images(0, &format!("the server refused it ({error})"));
            }
            _ => return Break(self.failure(error)),
        }
        Continue(Next::AskAgain)
    }

    fn failure(&self, what: impl Display) -> Outcome {
        Outcome::error(format!("worker ({}): {what}", self.model.id()))
    }
}
