//! What a tool is.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Context, arguments};
use crate::{exec::Confinement, model::ToolSpec, protocol::ToolOutput};

/// What a call would do, for the hooks that guard it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It touches only goalgate's own state.
    Internal,
    /// It reads this path.
    Read(String),
    /// It writes this path.
    Write(String),
    /// It runs this shell line.
    Run(String, Confinement),
    /// It fetches this address.
    Fetch(String),
    /// Someone else's code decides, so the user is asked.
    External,
}

/// An error is a result too: the model reads it and goes on.
pub type ToolResult = Result<ToolOutput, String>;

/// Something that a model can call.
pub trait Tool: Send + Sync + 'static {
    /// Its arguments. The schema that the model sees is derived from this.
    type Input: DeserializeOwned + JsonSchema + Send;
    /// What the model calls it by.
    const NAME: &'static str;
    /// When to use it.
    const DESCRIPTION: &'static str;
    /// Whether neighbouring calls in one reply may run side by side.
    const CONCURRENT: bool = false;
    /// Whether its arguments can be so long that they should be streamed.
    const LONG_INPUT: bool = false;

    /// What a call would do. Rules, questions and protected files all go by this, so it has no default.
    fn effect(&self, input: Self::Input) -> Effect;

    /// Carries the call out. The future is dropped if the run is stopped.
    fn run(&self, input: Self::Input, call_id: &str, context: &Arc<Context>)
    -> impl Future<Output = ToolResult> + Send;
}

/// A tool with its input type erased.
#[async_trait]
pub trait AnyTool: Send + Sync {
    fn spec(&self) -> ToolSpec;
    /// Refuses arguments that it would misread or pass over.
    fn check(&self, _input: &Value) -> Result<(), String> {
        Ok(())
    }

    fn effect(&self, input: &Value) -> Effect;
    fn is_concurrent(&self) -> bool {
        false
    }
    async fn call(&self, input: &Value, call_id: &str, context: &Arc<Context>) -> ToolResult;
}

#[async_trait]
impl<T: Tool> AnyTool for T {
    fn spec(&self) -> ToolSpec {
        ToolSpec { has_long_input: T::LONG_INPUT, ..ToolSpec::new(T::NAME, T::DESCRIPTION, schema_of::<T::Input>()) }
    }

    fn check(&self, input: &Value) -> Result<(), String> {
        arguments::check::<T::Input>(input)
    }

    fn effect(&self, input: &Value) -> Effect {
        T::Input::deserialize(input).map_or(Effect::Internal, |input| Tool::effect(self, input))
    }

    fn is_concurrent(&self) -> bool {
        T::CONCURRENT
    }

    async fn call(&self, input: &Value, call_id: &str, context: &Arc<Context>) -> ToolResult {
        // A hook may have changed it since it was checked.
        let input = T::Input::deserialize(input).map_err(|error| format!("Bad arguments for {}: {error}", T::NAME))?;
        self.run(input, call_id, context).await
    }
}

/// Every request carries the schemas, so they say nothing that a model doesn't need.
fn schema_of<T: JsonSchema>() -> Value {
    let trim = |schema: &mut Schema| {
        if schema.as_bool().is_some() {
            return;
        }
        schema.ensure_object().retain(|key, _| !["title", "format", "minimum", "default"].contains(&key.as_str()));
        if schema.get("description").is_some_and(|text| text == "") {
            schema.remove("description");
        }
        // An optional field is one that isn't required; it needn't be nullable as well.
        if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
            schema.insert("type".into(), kind);
        }
    };
    let mut settings = SchemaSettings::draft07();
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let mut schema = settings.with_transform(RecursiveTransform(trim)).into_generator().into_root_schema_for::<T>();
    schema.ensure_object().entry("properties").or_insert_with(|| json!({}));
    schema.into()
}
