//! Counts every model call, whoever makes it, against the goal's budgets.

use std::sync::{Arc, Weak};

use async_trait::async_trait;

use crate::{
    agent::Events,
    goal::{GoalController, Spender},
    model::{Model, ModelError, Observer, Reply, Request, catalog::Prices},
    protocol::Event,
};

#[derive(Clone)]
pub struct Metered {
    /// `None` for the lead and the evaluator.
    pub agent: Option<String>,
    pub model: Arc<dyn Model>,
    pub spender: Spender,
    pub prices: Prices,
    /// Weak, since the controller owns the evaluator that owns this.
    pub controller: Weak<GoalController>,
    pub events: Events,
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
        let mut reply = self.model.complete(request, observer).await?;
        reply.usage = reply.usage.or_estimate(request, &reply.content);
        let spender = self.spender;
        let usage = reply.usage;
        let cost = self.prices.cost(&reply.model, &reply.usage);
        let goal =
            self.controller.upgrade().and_then(|controller| controller.record_spend(spender, usage.spent(), cost));
        let agent = self.agent.clone();
        let model = reply.model.clone();
        self.events.emit(Event::Usage { spender, agent, model, usage, cost, goal: goal.map(|goal| goal.spent) }).await;
        Ok(reply)
    }
}
