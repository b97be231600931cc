//! Counts every call to the worker's model, whichever agent makes it, against the goal's budgets.

use std::{
    sync::{Arc, OnceLock, Weak},
    time::Duration,
};

use async_trait::async_trait;

use crate::{
    agent::{Events, ProgressEmitter},
    gate::Gate,
    goal::Spender,
    model::{Charge, Model, ModelError, Observer, Progress, Reply, Request, Wait},
    protocol::Event,
};

pub struct Metered {
    /// `None` for the lead.
    pub agent: Option<String>,
    pub model: Arc<dyn Model>,
    pub gate: Arc<Gate>,
    pub events: Events,
}

impl Metered {
    fn count(&self, charge: Charge) {
        self.events.emit(Event::usage(Spender::Worker, self.agent.clone(), self.gate.charge(charge)));
    }
}

#[async_trait]
impl Model for Metered {
    fn id(&self) -> &str {
        self.model.id()
    }

    fn begin_query(&self) {
        self.model.begin_query();
    }

    async fn complete(&self, request: &Request<'_>, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let reply = self.model.complete(request, &FailedAttempts { meter: self, observer }).await?;
        let charge = reply.charge(request);
        let usage = charge.usage;
        self.count(charge);
        Ok(Reply { usage, ..reply })
    }

    async fn window(&self) -> Option<u32> {
        self.model.window().await
    }
}

/// Counts the attempts that the server cut off, and ends the retries once they have spent a budget.
struct FailedAttempts<'a> {
    meter: &'a Metered,
    observer: &'a dyn Observer,
}

#[async_trait]
impl Observer for FailedAttempts<'_> {
    async fn notice(&self, progress: Progress) {
        self.observer.notice(progress).await;
    }

    fn charge(&self, failed: Charge) -> bool {
        self.meter.count(failed);
        self.meter.gate.spent_budget().is_none()
    }

    fn may_wait(&self, delay: Duration) -> Wait {
        self.meter.gate.may_wait(delay)
    }
}

/// Shows how the evaluator's calls are going, and has them wait as the worker's do.
pub struct EvaluatorsCalls {
    pub progress: ProgressEmitter,
    /// Set once the gate, which owns the evaluator, is built.
    pub gate: Arc<OnceLock<Weak<Gate>>>,
}

#[async_trait]
impl Observer for EvaluatorsCalls {
    async fn notice(&self, progress: Progress) {
        self.progress.notice(progress).await;
    }

    fn may_wait(&self, delay: Duration) -> Wait {
        self.gate.get().and_then(Weak::upgrade).map_or(Wait::Briefly, |gate| gate.may_wait(delay))
    }
}
