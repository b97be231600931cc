//! The points at which a mechanism can step into the loop.

use std::{ops::ControlFlow, sync::Arc, time::SystemTime};

use async_trait::async_trait;
use serde_json::Value;

use super::{Agent, AnyTool, Context, Effect, nudge::Flaw};
use crate::{
    gate::CommandRunning,
    model::{Message, ToolUse},
    protocol::{Outcome, ToolOutput},
};

/// Steps into an agent's loop. Every agent calls its hooks in one order.
///
/// A run can be stopped at any `await`, and the hook's future is then dropped. So wait first and change your state
/// last, and clean up in [`Hook::ended`], which is never dropped.
#[async_trait]
#[expect(unused_variables, reason = "the defaults do nothing")]
pub trait Hook: Send + Sync {
    /// `UserPromptSubmit`: may add to the prompt, or refuse it with a reason for the user.
    async fn user_prompt_submit(&self, prompt: &mut String) -> Result<(), String> {
        Ok(())
    }

    /// Hears what the user typed, as it joins the conversation.
    fn heard(&self, message: &str) {}

    /// A new request, from the user or a schedule, starts the counts afresh. A background result doesn't.
    fn begin_query(&self) {}

    /// Comes before each model call, and may end the run. It is for budgets, reminders and compaction.
    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        ControlFlow::Continue(())
    }

    /// Hears what each of this agent's replies cost.
    fn spent(&self, tokens: u64) {}

    /// `PreToolUse`: may change the call, or refuse it with a result for the model.
    async fn pre_tool_use(&self, call: &mut Call<'_>) -> Result<(), String> {
        Ok(())
    }

    /// `PostToolUse`: sees each call that ran, and may change its result.
    async fn post_tool_use(&self, call: &Call<'_>, output: &mut ToolOutput) {}

    /// Hears of every result, those of refused and unknown calls too.
    async fn answered(&self, call: &ToolUse, output: &ToolOutput) {}

    /// `Stop`: the model wants to stop. Each hook sees, and may change, the decision so far.
    async fn stop(&self, stopping: &mut Stopping<'_>) {}

    /// Hears of every ending, those that skip `stop` too.
    async fn ended(&self, outcome: &mut Outcome) {}

    /// What must survive compaction word for word.
    fn pinned(&self) -> Option<String> {
        None
    }
}

/// A tool call that is about to run, or has just run.
pub struct Call<'a> {
    /// What the result will refer to.
    pub id: &'a str,
    /// The tool.
    pub name: &'a str,
    /// Its arguments.
    pub input: Value,
    /// The caller's surroundings.
    pub context: &'a Context,
    /// What an earlier hook would have the permission hook do.
    pub(crate) advice: Option<Advice>,
    /// Tells the gate that a command is running, until the call is over however it ends.
    pub(crate) running: Option<CommandRunning>,
    /// When it was let through, by the clock that files get their times from.
    pub(crate) began: Option<SystemTime>,
    pub(super) tool: Arc<dyn AnyTool>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Advice {
    Allow,
    Ask(String),
}

impl<'a> Call<'a> {
    pub(super) fn new(call: &'a ToolUse, input: Value, context: &'a Context, tool: Arc<dyn AnyTool>) -> Self {
        Self { id: &call.id, name: &call.name, input, context, advice: None, running: None, began: None, tool }
    }

    /// What it would do.
    pub fn effect(&self) -> Effect {
        self.tool.effect(&self.input)
    }
}

/// A model that wants to stop.
#[non_exhaustive]
pub struct Stopping<'a> {
    /// Its conversation.
    pub messages: &'a [Message],
    /// The last thing that it said.
    pub last_text: &'a str,
    /// Whether background work is running, or news is unread.
    pub background: bool,
    /// Todos and tasks that aren't done, for the evaluator. A hook may add its own.
    pub open_work: Vec<String>,
    /// What happens, unless a later hook changes it.
    pub decision: Stop,
    pub(crate) flaw: Option<Flaw>,
}

/// What happens when a model wants to stop.
pub enum Stop {
    /// The run ends.
    End(Outcome),
    /// Go on, with this user message.
    Block(String),
    /// Sleep until the inbox has news.
    Wait,
}
