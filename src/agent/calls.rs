//! Runs a reply's calls. Each gets exactly one result, in order.

use std::{
    mem,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use futures_util::{StreamExt, stream};

use super::{Agent, Call, Context, Hook, ToolRegistry, ToolResult, registry::no_such_tool};
use crate::{
    model::ToolUse,
    protocol::{Event, ToolOutput},
};

/// Sub-agents that run side by side. Each tests the budget only when it starts a call, so this bounds the overshoot.
const MOST_AT_ONCE: usize = 8;
const MOST_IN_A_REPLY: usize = 10_000;
const INTERRUPTED: &str = "Interrupted before it finished. It may have had some of its effect, or none.";

impl Agent {
    pub(super) async fn run_calls(&mut self, calls: Vec<ToolUse>) {
        let tools = self.tools.clone();
        let hooks = self.hooks.clone();
        let context = self.context.clone();
        let is_concurrent = |call: &ToolUse| tools.find(&call.name).is_some_and(|known| known.tool.is_concurrent());
        let (calls, too_many) = calls.split_at(calls.len().min(MOST_IN_A_REPLY));
        for group in calls.chunk_by(|a, b| is_concurrent(a) && is_concurrent(b)) {
            let answers: Vec<_> = group.iter().map(|call| answer(call, &tools, &hooks, &context)).collect();
            let mut running = stream::iter(answers).buffered(MOST_AT_ONCE);
            while let Some((id, mut output)) = running.next().await {
                let pictures = mem::take(&mut output.pictures);
                self.record(Event::ToolFinished { id, output });
                for picture in pictures {
                    self.record(Event::Picture(picture));
                }
            }
        }
        for call in too_many {
            let output = ToolOutput::error(format!("Not run: a reply may hold {MOST_IN_A_REPLY} calls at most."));
            self.record(Event::ToolFinished { id: call.id.clone(), output });
        }
    }

    /// For calls left open by an interruption or a crash.
    pub(crate) fn answer_open_calls(&mut self) {
        let was_asking = self.context.was_left_asking.swap(false, Relaxed);
        let why = if was_asking { "Interrupted while waiting for permission." } else { INTERRUPTED };
        for id in self.history.open_calls() {
            self.record(Event::ToolFinished { id, output: ToolOutput::error(why) });
        }
    }
}

/// Takes one call through the hooks. Returns its id and its result.
pub async fn answer(
    call: &ToolUse,
    tools: &ToolRegistry,
    hooks: &[Arc<dyn Hook>],
    context: &Arc<Context>,
) -> (String, ToolOutput) {
    let output = async {
        if call.name == ToolUse::MORE_TOOLS {
            return tools.describe(&call.input).map(ToolOutput::from);
        }
        let known = tools.find(&call.name).ok_or_else(|| no_such_tool(&call.name))?;
        let call = Call::new(call, known.understand(&call.input)?, context, known.tool.clone());
        guarded(call, hooks, context).await
    };
    let output = output.await.unwrap_or_else(ToolOutput::error);
    for hook in hooks {
        hook.answered(call, &output).await;
    }
    (call.id.clone(), output)
}

async fn guarded(mut call: Call<'_>, hooks: &[Arc<dyn Hook>], context: &Arc<Context>) -> ToolResult {
    for hook in hooks {
        hook.pre_tool_use(&mut call).await?;
    }
    context.events.room().await;
    context.events.emit(Event::ToolStarted { id: call.id.to_owned() });
    let started = Instant::now();
    let mut output = call.tool.call(&call.input, call.id, context).await.unwrap_or_else(ToolOutput::error);
    output.seconds = started.elapsed().as_millis() as f64 / 1000.0;
    for hook in hooks {
        hook.post_tool_use(&call, &mut output).await;
    }
    Ok(output)
}
