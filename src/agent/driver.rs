//! A worker that has a loop and tools of its own. Its whole turn stands where a model's reply would.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
};

use async_trait::async_trait;
use serde_json::Value;

use super::{Agent, AnyTool, Call, Context, Effect, Next, ToolResult, history::size_of};
use crate::{
    model::{Message, Role, ToolSpec, ToolUse},
    protocol::{Event, Outcome},
};

/// It keeps its own conversation. Ours is only for the evaluator, which reads the end.
const LONGEST_HISTORY: usize = 2 << 20;
const KEPT_HISTORY: usize = 200 << 10;

#[async_trait]
pub trait Driver: Send + Sync {
    /// Tells it what is new in the conversation, and records what it does until it stops.
    async fn take_turn(&self, agent: &mut Agent) -> Result<(), Outcome>;
}

/// One of its tools, as far as a hook needs to know it.
struct TheirTool(Effect);

#[async_trait]
impl AnyTool for TheirTool {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new("", "", Value::Null)
    }

    fn effect(&self, _: &Value) -> Effect {
        self.0.clone()
    }

    async fn call(&self, _: &Value, _: &str, _: &Arc<Context>) -> ToolResult {
        Err("only its own agent can call it".into())
    }
}

impl Agent {
    pub(crate) fn driven_by(mut self, driver: Arc<dyn Driver>) -> Self {
        self.driver = Some(driver);
        self
    }

    pub(super) async fn drive(&mut self, driver: &dyn Driver) -> ControlFlow<Outcome, Next> {
        driver.take_turn(self).await.map_or_else(Break, |()| Continue(Next::WantsToStop))
    }

    /// Whether the hooks would let a call with this effect through.
    pub(crate) async fn permits(&self, call: &ToolUse, effect: Effect) -> Result<(), String> {
        let mut call = Call::new(call, call.input.clone(), &self.context, Arc::new(TheirTool(effect)));
        for hook in self.hooks.iter() {
            hook.pre_tool_use(&mut call).await?;
        }
        Ok(())
    }

    /// What a session with no memory of this conversation must be told.
    pub(crate) fn pinned(&self) -> Vec<String> {
        self.hooks.iter().filter_map(|hook| hook.pinned()).collect()
    }

    /// Call it when no call is open.
    pub(crate) fn forget_old_history(&mut self) {
        if self.history.bytes() < LONGEST_HISTORY {
            return;
        }
        let all = self.messages();
        let replies = (0..all.len()).rev().filter(|at| all[*at].role == Role::Assistant);
        let kept = replies.take_while(|at| size_of(&all[*at..]) < KEPT_HISTORY).last().unwrap_or(all.len());
        let messages = [&[Message::user("[The start of the conversation is left out.]")], &all[kept..]].concat();
        let how = "only goalgate's copy, which the evaluator reads".into();
        self.record(Event::Compacted { messages, requests: self.history.requests().to_vec(), how });
    }
}
