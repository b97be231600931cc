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
    agent::{
        AgentSpec, Call, Context, Effect, Events, Extension, Hook, Spawner, Tool, ToolRegistry, ToolResult, ToolSet,
        TurnLimit,
    },
    config::Settings,
    extensions::knowledge::Profiles,
    model::ToolUse,
    protocol::{Event, Status, subject_of},
    text,
};

const MOST_CALLS: u32 = 30;
const MOST_LISTED: usize = 100;
const LONGEST_ANSWER: usize = 30_000;
const ROLE: &str = "You are a sub-agent. Do the task, and end with a full answer: only your last message is passed on.";

pub struct SubAgents {
    spawner: Arc<dyn Spawner>,
    kinds: Profiles,
    started: AtomicU32,
}

impl SubAgents {
    pub fn new(spawner: Arc<dyn Spawner>, settings: &Settings) -> Self {
        Self { spawner, kinds: Profiles::find(settings), started: 0.into() }
    }
}

impl Hook for SubAgents {}

impl Extension for SubAgents {
    fn register(self: Arc<Self>, tools: &ToolRegistry, system: &mut String, lead: &Arc<Context>) {
        if !self.kinds.by_name.is_empty() {
            *system += "\n\nAgents, for the tool task:";
            system.extend(
                self.kinds.by_name.iter().take(MOST_LISTED).map(|(name, kind)| format!("\n- {name}: {}", kind.about)),
            );
        }
        for complaint in &self.kinds.complaints {
            lead.events.emit(Event::notice(complaint));
        }
        tools.add(Task(self));
    }
}

struct Task(Arc<SubAgents>);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// All that it needs: it sees nothing of this conversation
    description: String,
    /// One of the listed agents
    #[serde(alias = "subagent_type")]
    agent: Option<String>,
}

impl Tool for Task {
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
        let find = |name: &String| {
            self.0.kinds.by_name.get(name).ok_or_else(|| format!("There is no agent called {name}; leave `agent` out."))
        };
        let kind = input.agent.as_ref().map(find).transpose()?;
        let trail = Trail { events: parent.events.clone(), call_id: call_id.to_owned(), lines: Mutex::default() };
        let mut agent = self.0.spawner.spawn(AgentSpec {
            name: format!("agent-{}", self.0.started.fetch_add(1, Relaxed) + 1),
            tree: parent.tree(),
            role: kind.map_or(ROLE.into(), |kind| format!("{}\n\n{ROLE}", kind.prompt)),
            tools: kind.and_then(|kind| kind.tools.clone()).map_or(ToolSet::BaseTools, ToolSet::Only),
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
