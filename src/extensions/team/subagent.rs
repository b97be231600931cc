//! `task`: a sub-agent with a fresh history, of which only the last text comes back.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    agent::{AgentSpec, Call, Context, Effect, Events, Hook, Spawner, Tool, ToolResult, ToolSet, TurnLimit},
    model::ToolUse,
    protocol::{Event, Status, subject_of},
    text,
};

const MOST_CALLS: u32 = 30;
const LONGEST_ANSWER: usize = 30_000;
const ROLE: &str = "You are a sub-agent. Do the task, and end with a full answer: only your last message is passed on.";

pub struct SubAgent {
    pub spawner: Arc<dyn Spawner>,
    pub started: AtomicU32,
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// All that it needs: it sees nothing of this conversation
    description: String,
}

impl Tool for SubAgent {
    type Input = Input;
    const NAME: &'static str = "task";
    const DESCRIPTION: &'static str = "Hand a search or a contained job to a sub-agent, and get back only its answer. \
        Several in one reply run side by side.";
    const CONCURRENT: bool = true;

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, input: Input, call_id: &str, parent: &Arc<Context>) -> ToolResult {
        if input.description.trim().is_empty() {
            return Err("The description is empty.".into());
        }
        let trail = Trail { events: parent.events.clone(), call_id: call_id.to_owned(), lines: Mutex::default() };
        let mut agent = self.spawner.spawn(AgentSpec {
            name: format!("agent-{}", self.started.fetch_add(1, Relaxed) + 1),
            tree: parent.tree(),
            role: ROLE.into(),
            tools: ToolSet::BaseTools,
            may_ask: parent.may_ask.load(Relaxed),
            hooks: vec![
                Arc::new(TurnLimit::new(MOST_CALLS, "it reached its limit of 30 model calls")),
                Arc::new(trail),
            ],
        });
        let outcome = agent.ask(&input.description).await;
        let answer = text::head_and_tail(&agent.turn.answers(), LONGEST_ANSWER).into_owned();
        match outcome.status {
            Status::Allow => Ok(answer.into()),
            _ => Err(format!("The sub-agent stopped early: {}.\n{answer}", outcome.reason)),
        }
    }
}

/// Shows the sub-agent's calls as the live output of the call that started it.
struct Trail {
    events: Events,
    call_id: String,
    lines: Mutex<String>,
}

#[async_trait]
impl Hook for Trail {
    async fn pre_tool_use(&self, call: &mut Call<'_>) -> Result<(), String> {
        let subject = subject_of(&ToolUse::new("", call.name, call.input.clone()));
        *self.lines.lock() += &format!("{} {}\n", call.name, text::brief(&subject, 100));
        let tail = text::tail(&self.lines.lock(), 1000).to_owned();
        self.events.emit(Event::ToolProgress { id: self.call_id.clone(), tail });
        Ok(())
    }
}
