//! The independent judge.

use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use super::{Facts, Verdict, conversation, facts::DIFF_BUDGET};
use crate::{
    model::{
        Block, Charge, ErrorKind, Message, Model, ModelError, Observer, OutputRoom, Progress, Reply, Request,
        StopReason, Wait, text_of,
    },
    text,
};

const PROMPT: &str = include_str!("../../assets/prompts/evaluator.md");
const ON_SCORES: &str = include_str!("../../assets/prompts/evaluator-scores.md");
const SCHEMA: &str = include_str!("../../assets/prompts/verdict.schema.json");
const CONVERSATION_BUDGET: usize = 24_000;
const USER_MESSAGES_BUDGET: usize = 16_000;
/// Each overflow divides the budgets by this, until the conversation's is the smallest.
const SHRINK: usize = 4;
const SMALLEST_BUDGET: usize = 1_500;
/// No tokeniser packs JSON and code as tightly as this.
const MOST_BYTES_PER_TOKEN: u64 = 8;
const TRIES: u32 = 2;

/// Why there is no verdict. The goal is kept.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvaluatorError(pub String);

/// Judges whether a condition holds. It gets no tools, and can't act.
#[async_trait]
pub trait Evaluator: Send + Sync {
    /// A verdict on the condition, given the worker's conversation and the harness's facts.
    async fn evaluate(
        &self,
        condition: &str,
        conversation: &[Message],
        facts: &Facts,
    ) -> Result<Verdict, EvaluatorError>;

    /// The same, giving `meter` each model call's usage as it ends, so that it counts against the goal's budgets even
    /// if this is dropped. An evaluator that calls a model implements this too.
    async fn evaluate_metered(
        &self,
        condition: &str,
        conversation: &[Message],
        facts: &Facts,
        _meter: &Meter<'_>,
    ) -> Result<Verdict, EvaluatorError> {
        self.evaluate(condition, conversation, facts).await
    }
}

/// Takes a model call's usage, and says whether the budgets allow another.
pub type Meter<'a> = dyn Fn(Charge) -> bool + Send + Sync + 'a;

/// Gives a call's failed attempts to the meter, and its progress to the observer.
struct MeteredObserver<'a> {
    observer: &'a dyn Observer,
    meter: &'a Meter<'a>,
}

#[async_trait]
impl Observer for MeteredObserver<'_> {
    async fn notice(&self, progress: Progress) {
        self.observer.notice(progress).await;
    }

    fn charge(&self, failed: Charge) -> bool {
        (self.meter)(failed)
    }

    fn may_wait(&self, delay: Duration) -> Wait {
        self.observer.may_wait(delay)
    }
}

/// An [`Evaluator`] that asks a model.
pub struct PromptGoalEvaluator {
    model: Arc<dyn Model>,
    observer: Box<dyn Observer>,
    room: Mutex<OutputRoom>,
    /// Until the server refuses one.
    sends_schema: AtomicBool,
}

impl PromptGoalEvaluator {
    /// An evaluator on this model.
    pub fn new(model: Arc<dyn Model>) -> Self {
        let room = OutputRoom::for_model(model.id()).into();
        Self { model, observer: Box::new(()), room, sends_schema: true.into() }
    }

    /// Tells `observer` how each call is going, such as when it is retried.
    pub fn observed_by(self, observer: impl Observer + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    fn error(&self, what: impl Display) -> EvaluatorError {
        EvaluatorError(format!("evaluator ({}): {what}", self.model.id()))
    }
}

#[async_trait]
impl Evaluator for PromptGoalEvaluator {
    async fn evaluate(
        &self,
        condition: &str,
        conversation: &[Message],
        facts: &Facts,
    ) -> Result<Verdict, EvaluatorError> {
        self.evaluate_metered(condition, conversation, facts, &|_| true).await
    }

    async fn evaluate_metered(
        &self,
        condition: &str,
        conversation: &[Message],
        facts: &Facts,
        meter: &Meter<'_>,
    ) -> Result<Verdict, EvaluatorError> {
        let observer = MeteredObserver { observer: &*self.observer, meter };
        let mut divisor = 1;
        let mut messages = vec![case_for(condition, conversation, facts, divisor)];
        let prompt = if facts.scores.is_some() { format!("{PROMPT}\n{ON_SCORES}") } else { PROMPT.into() };
        let mut tries = 0;

        loop {
            let max_tokens = self.room.lock().tokens();
            let schema = serde_json::from_str(SCHEMA).ok().filter(|_| self.sends_schema.load(Relaxed));
            let request = Request { schema, ..Request::new(&prompt, &messages, max_tokens) };
            let answered = self.model.complete(&request, &observer).await.and_then(|reply| {
                let may_go_on = meter(reply.charge(&request));
                if was_cut(&request, &reply) {
                    Err(ModelError::cut_in_silence(reply.usage.prompt()))
                } else {
                    Ok((reply, may_go_on))
                }
            });
            let (reply, may_go_on) = match answered {
                Ok(answered) => answered,
                Err(error) => {
                    let is_overflow = matches!(error.kind, ErrorKind::Overflow { .. });
                    if is_overflow && CONVERSATION_BUDGET / divisor > SMALLEST_BUDGET {
                        divisor *= SHRINK;
                        messages[0] = case_for(condition, conversation, facts, divisor);
                    } else if schema.is_some() && refuses_schema(&error) {
                        self.sends_schema.store(false, Relaxed);
                    } else if !((is_overflow || error.kind == ErrorKind::TooMuchRoom)
                        && self.room.lock().shrink(&error))
                    {
                        return Err(self.error(error));
                    }
                    continue;
                }
            };
            let answer = text_of(&reply.content);
            let fault = match (&reply.stop, answer.parse()) {
                (StopReason::MaxTokens, _) if may_go_on && self.room.lock().grow() => continue,
                // What was cut off could have taken back what came before.
                (StopReason::MaxTokens | StopReason::WindowFull, _) => "it was cut off before its end".into(),
                (StopReason::Refused(why), _) => format!("it declined ({why})"),
                (StopReason::Invalid, _) => "the server discarded it".into(),
                (_, Ok(verdict)) => return Ok(verdict),
                (_, Err(fault)) => fault,
            };
            tries += 1;
            if tries == TRIES || !may_go_on {
                let said = text::brief(&answer, 160);
                return Err(self.error(format!("its answer is no verdict: {fault}. It said: {said}")));
            }
            let said = if answer.trim().is_empty() { "(nothing)".into() } else { text::head_and_tail(&answer, 2000) };
            let again = format!("That is no verdict: {fault}. Answer with the one JSON object, and nothing after it.");
            messages.extend([Message::assistant(said), Message::user(again)]);
        }
    }
}

/// All that the evaluator is told, with each budget divided by `divisor`.
fn case_for(condition: &str, conversation: &[Message], facts: &Facts, divisor: usize) -> Message {
    let mut case = json!({
        "completion_condition": condition,
        "conversation": conversation::evidence(conversation, CONVERSATION_BUDGET / divisor),
        "facts": facts.to_json_with(DIFF_BUDGET / divisor),
    });
    if let Some(share) = (USER_MESSAGES_BUDGET / divisor).checked_div(facts.user_messages.len()) {
        case["user_messages"] =
            facts.user_messages.iter().map(|said| text::head_and_tail(said, share.max(200))).collect();
    }
    Message::user(case.to_string())
}

/// Servers word this in many ways, and some don't name the field at all.
fn refuses_schema(error: &ModelError) -> bool {
    let names_it = ["output_config", "response_format", "schema", "format", "grammar"]
        .iter()
        .any(|word| error.message.contains(word));
    let is_bad_request = ["HTTP 400", "HTTP 422"].iter().any(|status| error.message.starts_with(status));
    error.kind == ErrorKind::Fatal && (names_it || is_bad_request)
}

/// A verdict on a part of the evidence is no verdict.
fn was_cut(request: &Request<'_>, reply: &Reply) -> bool {
    let bytes = request.messages.iter().flat_map(|message| &message.content).filter_map(Block::as_text).map(str::len);
    reply.usage.is_too_few_for(request.system.len() + bytes.sum::<usize>(), MOST_BYTES_PER_TOKEN)
}
