//! The team's tools. Each is one change to the roster, made under its lock.

mod tasks;
mod teammates;
mod worktree;

use std::{marker::PhantomData, sync::Arc};

use schemars::JsonSchema;

use super::{Team, roster::Roster};
use crate::agent::{Context, Effect, Tool, ToolRegistry, ToolResult};

const LONGEST_TEXT: usize = 20_000;

/// A tool whose input says all that it does.
trait RosterChange: serde::de::DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    const DESCRIPTION: &'static str;
    fn make(self, team: &Arc<Team>, roster: &mut Roster, caller: &Context) -> Result<String, String>;
}

struct RosterTool<C> {
    team: Arc<Team>,
    input: PhantomData<fn(C)>,
}

impl<C: RosterChange> Tool for RosterTool<C> {
    type Input = C;
    const NAME: &'static str = C::NAME;
    const DESCRIPTION: &'static str = C::DESCRIPTION;

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, change: C, _: &str, caller: &Arc<Context>) -> ToolResult {
        let caller = caller.clone();
        Ok(self.team.change(move |team, roster| change.make(team, roster, &caller)).await?.into())
    }
}

fn tool<C: RosterChange>(team: &Arc<Team>) -> RosterTool<C> {
    RosterTool { team: team.clone(), input: PhantomData }
}

pub fn for_lead(tools: &ToolRegistry, team: &Arc<Team>) {
    tools
        .add(tool::<tasks::CreateTask>(team))
        .add(tool::<tasks::UpdateTask>(team))
        .add(tool::<tasks::ListTasks>(team))
        .add(tool::<tasks::GetTask>(team))
        .add(tool::<tasks::ClaimTask>(team))
        .add(tool::<tasks::CompleteTask>(team))
        .add(tool::<teammates::SpawnTeammate>(team))
        .add(tool::<teammates::ListTeammates>(team))
        .add(tool::<teammates::SendMessage>(team))
        .add(tool::<teammates::RequestPlan>(team))
        .add(tool::<teammates::ReviewPlan>(team))
        .add(tool::<teammates::RequestShutdown>(team))
        .add(worktree::CreateWorktree(team.clone()));
}

/// These are a teammate's daily work, so they are in each of its requests.
pub fn for_teammate(tools: &ToolRegistry, team: &Arc<Team>) {
    tools
        .offer(Arc::new(tool::<teammates::SendMessage>(team)))
        .offer(Arc::new(tool::<tasks::ListTasks>(team)))
        .offer(Arc::new(tool::<tasks::ClaimTask>(team)))
        .offer(Arc::new(tool::<tasks::CompleteTask>(team)))
        .offer(Arc::new(tool::<teammates::SubmitPlan>(team)));
}

fn bounded(text: String, what: &str) -> Result<String, String> {
    let fits = !text.trim().is_empty() && text.len() <= LONGEST_TEXT;
    fits.then_some(text).ok_or_else(|| format!("The {what} must hold 1 to {LONGEST_TEXT} bytes."))
}
