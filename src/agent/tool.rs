//! What a tool is, and the pool that an agent is offered.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::Context;
use crate::{
    exec::Confinement,
    model::{ToolSpec, ToolUse},
    protocol::ToolOutput,
    text,
};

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
    fn effect(&self, input: &Value) -> Effect;
    fn is_concurrent(&self) -> bool {
        false
    }
    async fn call(&self, input: &Value, call_id: &str, context: &Arc<Context>) -> ToolResult;
}

#[async_trait]
impl<T: Tool> AnyTool for T {
    fn spec(&self) -> ToolSpec {
        ToolSpec { name: T::NAME.into(), description: T::DESCRIPTION.into(), input_schema: schema_of::<T::Input>() }
    }

    fn effect(&self, input: &Value) -> Effect {
        T::Input::deserialize(input).map_or(Effect::Internal, |input| Tool::effect(self, input))
    }

    fn is_concurrent(&self) -> bool {
        T::CONCURRENT
    }

    async fn call(&self, input: &Value, call_id: &str, context: &Arc<Context>) -> ToolResult {
        if input.get(ToolUse::MALFORMED).is_some() {
            return Err(format!("The arguments for {} are not a JSON object. Send the call again.", T::NAME));
        }
        let bad = |error: serde_json::Error| {
            format!("Bad arguments for {}: {}", T::NAME, text::brief(&error.to_string(), 300))
        };
        let input = T::Input::deserialize(input).map_err(bad)?;
        self.run(input, call_id, context).await
    }
}

/// Every request carries the schemas, so they say nothing that a model doesn't need.
fn schema_of<T: JsonSchema>() -> Value {
    let trim = |schema: &mut Schema| {
        for noise in ["title", "format", "minimum", "default"] {
            schema.remove(noise);
        }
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

/// The tools of one request.
#[derive(Clone, Default)]
pub struct OfferedTools {
    pub specs: Vec<ToolSpec>,
    tools: Vec<Arc<dyn AnyTool>>,
}

impl OfferedTools {
    pub fn find(&self, name: &str) -> Option<Arc<dyn AnyTool>> {
        self.specs.iter().zip(&self.tools).find(|(spec, _)| spec.name == name).map(|(_, tool)| tool.clone())
    }
}

/// An agent's pool. It only grows, and what is added appears in the next request.
#[derive(Clone, Default)]
pub struct ToolRegistry(Arc<Mutex<Arc<OfferedTools>>>);

impl ToolRegistry {
    pub fn add(&self, tool: impl AnyTool + 'static) -> &Self {
        self.add_shared(Arc::new(tool))
    }

    pub fn add_shared(&self, tool: Arc<dyn AnyTool>) -> &Self {
        let mut pool = self.0.lock();
        let pool = Arc::make_mut(&mut pool);
        pool.specs.push(tool.spec());
        pool.tools.push(tool);
        self
    }

    pub fn only(&self, names: &[String]) -> Self {
        let pool = self.pool();
        let wanted = pool.specs.iter().zip(&pool.tools).filter(|(spec, _)| names.contains(&spec.name));
        let (specs, tools) = wanted.map(|(spec, tool)| (spec.clone(), tool.clone())).unzip();
        Self(Arc::new(Mutex::new(Arc::new(OfferedTools { specs, tools }))))
    }

    pub fn pool(&self) -> Arc<OfferedTools> {
        self.0.lock().clone()
    }
}
