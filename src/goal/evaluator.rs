//! The independent judge.

use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use super::{Facts, Verdict, conversation};
use crate::{
    model::{Charge, ErrorKind, Message, Model, Observer, Progress, Request, StopReason, text_of},
    text,
};

const PROMPT: &str = include_str!("../../assets/prompts/evaluator.md");
const CONVERSATION_BUDGET: usize = 24_000;
const SMALLEST_BUDGET: usize = 1_500;
const ANSWER_TOKENS: u32 = 512;
const THINKING_TOKENS: u32 = 4096;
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

    /// The same, with the tokens that it took, which count against the goal's budgets. An evaluator that calls a model
    /// implements this too, and stops retrying once `tokens_left` are spent.
    async fn evaluate_with_usage(
        &self,
        condition: &str,
        conversation: &[Message],
        facts: &Facts,
        _tokens_left: Option<u64>,
    ) -> Evaluation {
        Evaluation { verdict: self.evaluate(condition, conversation, facts).await, charges: Vec::new() }
    }
}

/// What came of asking an evaluator.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// Its verdict, or why there is none.
    pub verdict: Result<Verdict, EvaluatorError>,
    /// Each model call that it made, failed ones too.
    pub charges: Vec<Charge>,
}

/// Adds up one evaluation's calls, and passes their progress on.
struct Bill<'a> {
    observer: &'a dyn Observer,
    tokens_left: Option<u64>,
    charges: Mutex<Vec<Charge>>,
}

#[async_trait]
impl Observer for Bill<'_> {
    async fn notice(&self, progress: Progress) {
        self.observer.notice(progress).await;
    }

    fn charge(&self, charge: Charge) -> bool {
        let mut charges = self.charges.lock();
        charges.push(charge);
        self.tokens_left.is_none_or(|left| charges.iter().map(|charge| charge.usage.spent()).sum::<u64>() < left)
    }
}

/// An [`Evaluator`] that asks a model.
pub struct PromptGoalEvaluator {
    model: Arc<dyn Model>,
    observer: Box<dyn Observer>,
    max_tokens: AtomicU32,
}

impl PromptGoalEvaluator {
    /// An evaluator on this model.
    pub fn new(model: Arc<dyn Model>) -> Self {
        Self { model, observer: Box::new(()), max_tokens: ANSWER_TOKENS.into() }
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
        self.evaluate_with_usage(condition, conversation, facts, None).await.verdict
    }

    async fn evaluate_with_usage(
        &self,
        condition: &str,
        conversation: &[Message],
        facts: &Facts,
        tokens_left: Option<u64>,
    ) -> Evaluation {
        let bill = Bill { observer: &*self.observer, tokens_left, charges: Mutex::default() };
        let verdict = self.ask(condition, conversation, facts, &bill).await;
        Evaluation { verdict, charges: bill.charges.into_inner() }
    }
}

impl PromptGoalEvaluator {
    async fn ask(
        &self,
        condition: &str,
        conversation: &[Message],
        facts: &Facts,
        bill: &Bill<'_>,
    ) -> Result<Verdict, EvaluatorError> {
        let facts = facts.to_json();
        let mut budget = CONVERSATION_BUDGET;
        let mut tries = 0;
        loop {
            let excerpt = conversation::excerpt(conversation, budget);
            let data = json!({"completion_condition": condition, "conversation": excerpt, "facts": facts});
            let max_tokens = self.max_tokens.load(Relaxed);
            let request =
                Request { system: PROMPT, tools: &[], messages: &[Message::user(data.to_string())], max_tokens };
            let reply = match self.model.complete(&request, bill).await {
                Ok(reply) => reply,
                Err(error) if matches!(error.kind, ErrorKind::Overflow { .. }) && budget > SMALLEST_BUDGET => {
                    budget /= 4;
                    continue;
                }
                Err(error) => return Err(self.error(error)),
            };
            bill.charge(reply.charge(&request));
            let answer = text_of(&reply.content);
            let fault = match (&reply.stop, answer.parse()) {
                (StopReason::Refused(why), _) => format!("it declined ({why})"),
                (StopReason::Invalid, _) => "the server discarded it".into(),
                (_, Ok(verdict)) => return Ok(verdict),
                (_, Err(fault)) => fault,
            };
            if reply.stop == StopReason::MaxTokens {
                self.max_tokens.store(THINKING_TOKENS, Relaxed);
            }
            tries += 1;
            if tries == TRIES {
                let said = text::brief(&answer, 160);
                return Err(self.error(format!("its answer is no verdict: {fault}. It said: {said}")));
            }
        }
    }
}
