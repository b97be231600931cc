//! The independent judge.

use std::{
    fmt::Display,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use serde_json::json;

use super::{Facts, Verdict, conversation, facts::DIFF_BUDGET};
use crate::{
    model::{Charge, ErrorKind, Message, Model, ModelError, Observer, Progress, Request, StopReason, text_of},
    text,
};

const PROMPT: &str = include_str!("../../assets/prompts/evaluator.md");
const SCHEMA: &str = include_str!("../../assets/prompts/verdict.schema.json");
const CONVERSATION_BUDGET: usize = 24_000;
const USER_MESSAGES_BUDGET: usize = 16_000;
/// Each overflow divides the budgets by this, until the conversation's is the smallest.
const SHRINK: usize = 4;
const SMALLEST_BUDGET: usize = 1_500;
/// Room to think, which a cut reply doubles and a server's refusal halves.
const FIRST_MAX_TOKENS: u32 = 8_000;
const MAX_TOKENS: RangeInclusive<u32> = 500..=32_000;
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
}

/// An [`Evaluator`] that asks a model.
pub struct PromptGoalEvaluator {
    model: Arc<dyn Model>,
    observer: Box<dyn Observer>,
    max_tokens: AtomicU32,
    /// Until the server refuses one.
    sends_schema: AtomicBool,
}

impl PromptGoalEvaluator {
    /// An evaluator on this model.
    pub fn new(model: Arc<dyn Model>) -> Self {
        Self { model, observer: Box::new(()), max_tokens: FIRST_MAX_TOKENS.into(), sends_schema: true.into() }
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
        let mut tries = 0;
        let mut ceiling = *MAX_TOKENS.end();
        loop {
            let max_tokens = self.max_tokens.load(Relaxed);
            let schema = serde_json::from_str(SCHEMA).ok().filter(|_| self.sends_schema.load(Relaxed));
            let request = Request { schema, ..Request::new(PROMPT, &messages, max_tokens) };
            let reply = match self.model.complete(&request, &observer).await {
                Ok(reply) => reply,
                Err(error) => {
                    let is_overflow = matches!(error.kind, ErrorKind::Overflow { .. });
                    if is_overflow && CONVERSATION_BUDGET / divisor > SMALLEST_BUDGET {
                        divisor *= SHRINK;
                        messages[0] = case_for(condition, conversation, facts, divisor);
                    } else if schema.is_some() && refuses_schema(&error) {
                        self.sends_schema.store(false, Relaxed);
                    } else if (is_overflow || refuses_max_tokens(&error)) && max_tokens > *MAX_TOKENS.start() {
                        ceiling = max_tokens / 2;
                        self.max_tokens.store(ceiling, Relaxed);
                    } else {
                        return Err(self.error(error));
                    }
                    continue;
                }
            };
            let may_go_on = meter(reply.charge(&request));
            let answer = text_of(&reply.content);
            let fault = match (&reply.stop, answer.parse()) {
                (StopReason::MaxTokens, _) if max_tokens < ceiling && may_go_on => {
                    self.max_tokens.store(ceiling.min(max_tokens * 2), Relaxed);
                    continue;
                }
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
    error.kind == ErrorKind::Fatal && (names_it || (is_bad_request && !refuses_max_tokens(error)))
}

fn refuses_max_tokens(error: &ModelError) -> bool {
    error.kind == ErrorKind::Fatal && error.message.contains("_tokens")
}
