//! `compact`

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::{Context, Effect, Tool, ToolResult};

pub struct Compact;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    /// What the summary must keep
    focus: Option<String>,
}

impl Tool for Compact {
    type Input = Input;
    const NAME: &'static str = "compact";
    const DESCRIPTION: &'static str = "Summarise the conversation to free context, once a long phase of work is over.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, input: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        *context.wants_compaction.lock() = Some(input.focus.unwrap_or_default());
        Ok("Compacting before the next step.".to_owned().into())
    }
}
