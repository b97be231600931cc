//! One of a server's tools, as a tool of ours.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::{ServiceError, model::CallToolRequestParams};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Server;
use crate::{
    agent::{AnyTool, Context, Effect, ToolResult},
    disk,
    model::{Picture, ToolSpec},
    protocol::ToolOutput,
    text,
};

const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_NAME: usize = 128;
const LONGEST_DESCRIPTION: usize = 2000;
const LARGEST_SCHEMA: usize = 50_000;
const MOST_PICTURES: usize = 8;
const LONGEST_RESULT: usize = 30_000;

pub struct Remote {
    pub spec: ToolSpec,
    server: Arc<Server>,
    /// What the server calls it.
    own_name: String,
}

impl Remote {
    pub fn new(server: &Arc<Server>, tool: &rmcp::model::Tool) -> Result<Self, String> {
        let name = format!("mcp__{}__{}", server.name, tool.name)
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let input_schema = Value::Object((*tool.input_schema).clone());
        if name.len() > LONGEST_NAME || input_schema.to_string().len() > LARGEST_SCHEMA {
            return Err(format!("the name or schema of {} is too long", tool.name));
        }
        let description = text::head(tool.description.as_deref().unwrap_or_default(), LONGEST_DESCRIPTION);
        Ok(Self {
            spec: ToolSpec::new(name, description, input_schema),
            server: server.clone(),
            own_name: tool.name.to_string(),
        })
    }

    async fn request(&self, input: &Value) -> Result<Value, String> {
        let connection = self.server.connection.lock().clone().ok_or("it has stopped; connect_mcp starts it again")?;
        let arguments = input.as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(self.own_name.clone()).with_arguments(arguments);
        let limit = self.server.config.timeout.map_or(CALL_TIMEOUT, Duration::from_millis);
        connection.begin_call();
        let breakdown = match timeout(limit, connection.service.call_tool(request)).await {
            Ok(Ok(result)) => return Ok(json!(result)),
            Ok(Err(ServiceError::McpError(error))) => return Err(error.message.into_owned()),
            Ok(Err(error)) => connection.explain(text::root_cause(&error)).await,
            Err(_) => format!("no answer in {}", text::duration(limit)),
        };
        *self.server.connection.lock() = None;
        Err(format!("it is stopped, and connect_mcp starts it again: {breakdown}"))
    }
}

fn text_of(result: &Value) -> String {
    let text_of_block = |block: &Value| {
        let text = [&block["text"], &block["resource"]["text"], &block["uri"]].into_iter().find_map(Value::as_str);
        text.map_or_else(|| format!("[{}]", block["type"].as_str().unwrap_or_default()), str::to_owned)
    };
    let text = result["content"].as_array().into_iter().flatten().map(text_of_block).collect::<Vec<_>>().join("\n");
    match result.get("structuredContent") {
        // A server is meant to repeat it as text, but some give only a summary there.
        Some(structured) if !is_repeated(structured, &text) => format!("{text}\n{structured}").trim_start().to_owned(),
        _ => text,
    }
}

fn is_repeated(structured: &Value, text: &str) -> bool {
    let only_field =
        structured.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.values().next());
    serde_json::from_str::<Value>(text).is_ok_and(|said| said == *structured)
        || only_field.is_some_and(|value| value == text)
}

/// A result's pictures. `content` is told of any that can't be shown.
fn pictures_in(result: &Value, name: &str, content: &mut String) -> Vec<Picture> {
    let blocks = result["content"].as_array().into_iter().flatten();
    let read = blocks.filter(|block| block["type"] == "image").take(MOST_PICTURES).map(|block| {
        let bytes =
            BASE64_STANDARD.decode(block["data"].as_str().unwrap_or_default()).map_err(|error| error.to_string())?;
        Picture::new(name, &bytes)
    });
    read.filter_map(|picture| picture.map_err(|why| *content += &format!("\n[An image is left out: {why}]")).ok())
        .collect()
}

#[async_trait]
impl AnyTool for Remote {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn effect(&self, _: &Value) -> Effect {
        Effect::External
    }

    async fn call(&self, input: &Value, _: &str, _: &Arc<Context>) -> ToolResult {
        let result = self.request(input).await.map_err(|why| self.server.failure(&why))?;
        let name = self.spec.name.clone();
        let read = disk::blocking(move || {
            let mut content = text::head_and_tail(&text_of(&result), LONGEST_RESULT).into_owned();
            let pictures = pictures_in(&result, &name, &mut content);
            Ok(ToolOutput { content, pictures, is_error: result["isError"] == true, ..ToolOutput::default() })
        });
        read.await.map_err(|error| error.to_string())
    }
}
