//! Puts a question to the user, and never waits all night for the answer.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{
    agent::{Context, Events},
    protocol::{Answer, Event, Question},
    text,
};

pub const DENIED_WITH_A_NOTE: &str = "Permission denied by user: ";

/// Who is there to answer.
pub struct Audience {
    /// Whether a person can be asked at all.
    pub attended: bool,
    /// `--yes`.
    pub says_yes: bool,
    /// How long a question waits while a goal is active.
    pub patience: Duration,
}

pub struct Asker {
    events: Events,
    audience: Audience,
    open: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
    last_id: AtomicU64,
    /// Under a goal the user may be away, so a question doesn't wait for ever.
    has_goal: AtomicBool,
}

/// A question that is on show. It is closed however the wait for its answer ends.
struct OpenQuestion<'a> {
    asker: &'a Asker,
    id: u64,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.asker.open.lock().remove(&self.id);
        self.asker.events.emit(Event::Answered { id: self.id });
    }
}

/// Who may say yes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Approver {
    PersonOrFlag,
    PersonOnly,
}

impl Asker {
    pub fn new(events: Events, audience: Audience) -> Self {
        Self { events, audience, open: Mutex::default(), last_id: 0.into(), has_goal: false.into() }
    }

    pub fn set_has_goal(&self, has_goal: bool) {
        self.has_goal.store(has_goal, Relaxed);
    }

    pub fn has_goal(&self) -> bool {
        self.has_goal.load(Relaxed)
    }

    /// Asks about something that the user started. Returns `Yes` or `Always`, or else why not.
    pub async fn ask(&self, question: Question, approver: Approver) -> Result<Answer, String> {
        self.decide(question, approver, self.audience.attended).await
    }

    /// Asks on an agent's behalf, if that agent may ask. A refusal is worded for it to read.
    pub async fn ask_for(&self, agent: &Context, question: Question, approver: Approver) -> Result<Answer, String> {
        self.decide(question, approver, self.audience.attended && agent.may_ask.load(Relaxed)).await
    }

    async fn decide(&self, question: Question, approver: Approver, can_ask: bool) -> Result<Answer, String> {
        if self.audience.says_yes && approver == Approver::PersonOrFlag {
            return Ok(Answer::Yes);
        }
        if !can_ask {
            let remedy = match approver {
                Approver::PersonOrFlag => "--yes approves it",
                Approver::PersonOnly => "only a person can approve it",
            };
            return Err(format!("Permission denied: {}, and there is nobody to ask ({remedy}).", question.why));
        }
        let patience = self.has_goal.load(Relaxed).then_some(self.audience.patience);
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        let (sender, receiver) = oneshot::channel();
        self.open.lock().insert(id, sender);
        let timeout = patience.map(|patience| patience.as_secs_f64());
        self.events.emit(Event::Question(Question { id, timeout, ..question }));
        let shown = OpenQuestion { asker: self, id };
        let answer = tokio::time::timeout(patience.unwrap_or(Duration::MAX), receiver).await;
        drop(shown);
        match answer {
            Ok(Ok(Answer::No(note))) if note.trim().is_empty() => Err("Permission denied by user".into()),
            Ok(Ok(Answer::No(note))) => Err(format!("{DENIED_WITH_A_NOTE}{note}")),
            Ok(Ok(answer)) => Ok(answer),
            _ => Err(format!(
                "Permission denied: nobody answered in {}. Find another way.",
                text::duration(self.audience.patience)
            )),
        }
    }

    /// An answer to a question that has closed does nothing.
    pub fn answer(&self, id: u64, answer: Answer) {
        if let Some(open) = self.open.lock().remove(&id) {
            let _ = open.send(answer);
        }
    }
}
