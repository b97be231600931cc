//! An agent's tools. A few are in every request. The rest are reached through `more_tools`, so that the request stays
//! small and its start never changes.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{AnyTool, arguments};
use crate::{
    model::{Block, ToolSpec, ToolUse},
    text,
};

const LISTED_DESCRIPTION: usize = 160;
const MOST_LISTED_IN_FULL: usize = 200;

pub struct Registered {
    pub spec: ToolSpec,
    pub tool: Arc<dyn AnyTool>,
    is_offered: bool,
}

/// Clones share the tools.
#[derive(Clone, Default)]
pub struct ToolRegistry(Arc<Mutex<Vec<Arc<Registered>>>>);

impl ToolRegistry {
    /// Adds a tool that is in every request. Do it before the first.
    pub fn offer(&self, tool: Arc<dyn AnyTool>) -> &Self {
        self.0.lock().push(Arc::new(Registered { spec: tool.spec(), tool, is_offered: true }));
        self
    }

    /// Adds a tool on demand, at any time.
    pub fn add(&self, tool: impl AnyTool + 'static) -> &Self {
        self.0.lock().push(Arc::new(Registered { spec: tool.spec(), tool: Arc::new(tool), is_offered: false }));
        self
    }

    /// Takes out tools that were added on demand.
    pub fn remove(&self, is_gone: impl Fn(&str) -> bool) {
        self.0.lock().retain(|known| known.is_offered || !is_gone(&known.spec.name));
    }

    /// Those with these names, all offered.
    pub fn only(&self, names: &[String]) -> Self {
        let chosen = Self::default();
        for known in self.0.lock().iter().filter(|known| names.contains(&known.spec.name)) {
            chosen.offer(known.tool.clone());
        }
        chosen
    }

    pub fn find(&self, name: &str) -> Option<Arc<Registered>> {
        self.0.lock().iter().find(|known| known.spec.name == name).cloned()
    }

    pub fn names(&self) -> Vec<String> {
        self.0.lock().iter().map(|known| known.spec.name.clone()).collect()
    }

    fn on_demand(&self) -> Vec<Arc<Registered>> {
        self.0.lock().iter().filter(|known| !known.is_offered).cloned().collect()
    }

    /// The tools of a request. An MCP server's may come and go, so they aren't named in it.
    pub(super) fn specs(&self) -> Vec<ToolSpec> {
        let mut specs: Vec<_> =
            self.0.lock().iter().filter(|known| known.is_offered).map(|known| known.spec.clone()).collect();
        let rest = self.on_demand();
        let names: Vec<_> =
            rest.iter().map(|known| &*known.spec.name).filter(|name| !name.starts_with("mcp__")).collect();
        if !names.is_empty() {
            let description = format!(
                "Call one of these with name and input. With name alone, get its schema; with neither, what each does.\n{}",
                names.join(" ")
            );
            let fields = json!({"name": {"type": "string"}, "input": {"type": "object"}});
            specs.push(ToolSpec::new(
                ToolUse::MORE_TOOLS,
                description,
                json!({"type": "object", "properties": fields}),
            ));
        }
        specs
    }

    /// Gives each call made through `more_tools` its tool's own name, for the hooks, the rules and the screen.
    pub(super) fn unwrap_calls(&self, reply: &mut [Block]) {
        for block in reply {
            if let Block::ToolUse(call) = block
                && call.name == ToolUse::MORE_TOOLS
                && let Some((name, input)) = inner_call(&call.input)
            {
                call.name = name;
                call.through = Some(Box::new(std::mem::replace(&mut call.input, input)));
            }
        }
    }

    /// The answer to `more_tools` when it calls nothing.
    pub(super) fn describe(&self, input: &Value) -> Result<String, String> {
        if input.as_object().into_iter().flatten().any(|(field, value)| field != "name" && !value.is_null()) {
            return Err("more_tools takes `name`, and to call that tool, its arguments as the object `input`.".into());
        }
        if let Some(name) = input["name"].as_str().filter(|name| !name.is_empty()) {
            let ToolSpec { description, input_schema, .. } = &self.find(name).ok_or_else(|| no_such_tool(name))?.spec;
            return Ok(format!("{name}: {description}\nTo call it, give input: {input_schema}"));
        }
        let rest = self.on_demand();
        let room = if rest.len() > MOST_LISTED_IN_FULL { LISTED_DESCRIPTION / 4 } else { LISTED_DESCRIPTION };
        Ok(rest
            .iter()
            .map(|known| format!("{}: {}\n", known.signature(), text::brief(&known.spec.description, room)))
            .collect())
    }
}

/// The tool and its input, from `more_tools`'s own arguments.
fn inner_call(arguments: &Value) -> Option<(String, Value)> {
    let input = match &arguments["input"] {
        Value::String(json) => ToolUse::parse_input(json),
        input @ Value::Object(_) => input.clone(),
        _ => return None,
    };
    let has_no_other = arguments.as_object()?.len() == 2;
    Some((arguments["name"].as_str().filter(|name| has_no_other && !name.is_empty())?.to_owned(), input))
}

pub(super) fn no_such_tool(name: &str) -> String {
    format!("There is no tool called {}.", text::brief(name, 100))
}

impl Registered {
    /// As `grep(pattern, path?)`.
    fn signature(&self) -> String {
        let schema = &self.spec.input_schema;
        let is_required = |name: &String| {
            schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name))
        };
        let fields = schema["properties"].as_object().into_iter().flatten();
        let mut fields: Vec<_> =
            fields.map(|(name, _)| format!("{name}{}", if is_required(name) { "" } else { "?" })).collect();
        fields.extend(
            ["oneOf", "anyOf", "allOf"]
                .iter()
                .any(|choice| schema.get(choice).is_some())
                .then(|| "see its schema".into()),
        );
        format!("{}({})", self.spec.name, text::list(&fields, 12))
    }

    /// The arguments as the model meant them. The error tells it how to call again.
    pub fn understand(&self, input: &Value) -> Result<Value, String> {
        let ToolSpec { name, input_schema, .. } = &self.spec;
        if input.get(ToolUse::MALFORMED).is_some() {
            return Err(format!("The arguments for {name} are not a JSON object. Send the call again."));
        }
        let mut input = input.clone();
        if let Value::Object(fields) = &mut input {
            // Some models send null for each argument that they leave out.
            fields.retain(|field, value| !value.is_null() || input_schema["properties"][field]["type"].is_array());
        }
        arguments::coerce(&mut input, input_schema);
        let right_way = || if self.is_offered { self.signature() } else { input_schema.to_string() };
        self.tool.check(&input).map_err(|why| format!("Bad arguments for {name}: {why}. Expected: {}", right_way()))?;
        Ok(input)
    }
}
