//! A session whose worker is another agent. It has tools, skills and hooks of its own, so it gets only our gate and rules.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Reopen, assemble::Services, guard::Guard, mentions::Mentions};
use crate::{
    acp::{DrivenAgent, FreshSession, SavedAgent},
    agent::{Agent, Extension, Hook, ToolRegistry},
    config::{AgentCommand, Settings, Sources},
    model::{Model, Models},
    protocol::{Event, Outcome, Status},
};

/// What `--agent` was in a stored session, so that reopening it needs no flag.
pub fn agent_of(sources: &Sources, session: &Reopen) -> Option<String> {
    Some(SavedAgent::read(&session.find(&sources.dirs, &sources.folder).ok()?)?.agent)
}

/// The models that the settings name. Where they name only an agent, it is the evaluator too.
pub fn models_of(settings: &Settings) -> Models {
    let models = Models::from_settings(settings);
    match settings.agent.clone().filter(|_| settings.models.is_none()) {
        Some(agent) => Models { evaluator: Arc::new(FreshSession::new(agent, &settings.folder)), ..models },
        None => models,
    }
}

/// Who judges isn't plain from the command line, so the ending says.
pub struct NamesTheJudge(pub Arc<dyn Model>);

#[async_trait]
impl Hook for NamesTheJudge {
    async fn ended(&self, outcome: &mut Outcome) {
        if matches!(outcome.status, Status::Achieved | Status::Failed | Status::Block) {
            outcome.notes.push(format!("judged by {}", self.0.id()));
        }
    }
}

impl Services {
    pub(super) fn driven_lead(&self, command: AgentCommand) -> (Agent, Vec<Arc<dyn Extension>>) {
        let Self { gate, lead, permissions, todos, .. } = self;
        let session = self.bash.session.clone();
        let driven = Arc::new(DrivenAgent::new(command, session, gate.clone(), todos.clone(), lead.clone()));
        // It comes first, since the gate may look at the tree only once the agent has stopped.
        let mut hooks: Vec<Arc<dyn Hook>> = vec![driven.clone()];
        hooks.extend(self.hosts_hooks.iter().cloned());
        hooks.extend([
            permissions.clone() as Arc<dyn Hook>,
            Arc::new(Guard(gate.clone())),
            todos.clone(),
            self.goal_hook.clone(),
            Arc::new(Mentions::new(permissions.clone())),
            Arc::new(NamesTheJudge(self.models.evaluator.clone())),
        ]);
        self.events.emit(Event::Commands { commands: Vec::new() });
        let worker = self.worker.lock().clone();
        let agent =
            Agent::new(lead.clone(), worker.model, worker.window, String::new(), ToolRegistry::default(), hooks);
        (agent.driven_by(driven.clone()), vec![driven])
    }
}
