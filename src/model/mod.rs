//! Messages, the [`Model`] trait, and the servers behind it.

mod anthropic;
pub(crate) mod catalog;
mod error;
mod http;
mod message;
mod openai;
mod replay;
mod retry;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
pub use error::{ErrorKind, ModelError};
use http::Server;
pub(crate) use http::http_client;
pub(crate) use message::BYTES_PER_TOKEN;
pub use message::{Block, Charge, Message, Role, ToolUse, Usage, text_of};
pub use replay::Replay;
use replay::Wire;
use retry::Retrying;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::config::{ModelChoices, Provider, Settings};

/// A language model.
#[async_trait]
pub trait Model: Send + Sync {
    /// Its name, for messages and prices.
    fn id(&self) -> &str;

    /// Called when the user starts a new query.
    fn begin_query(&self) {}

    /// One whole reply, with its progress told to `observer` on the way.
    async fn complete(&self, request: &Request<'_>, observer: &dyn Observer) -> Result<Reply, ModelError>;
}

/// What a model is asked.
pub struct Request<'a> {
    /// The system prompt.
    pub system: &'a str,
    /// The tools that it may call.
    pub tools: &'a [ToolSpec],
    /// The conversation so far.
    pub messages: &'a [Message],
    /// The most that it may write.
    pub max_tokens: u32,
    /// A JSON Schema that the reply should fit. It is raw, since a model writes the fields in the schema's order.
    pub schema: Option<&'a RawValue>,
}

impl<'a> Request<'a> {
    /// A request with no tools and no schema.
    pub fn new(system: &'a str, messages: &'a [Message], max_tokens: u32) -> Self {
        Self { system, tools: &[], messages, max_tokens, schema: None }
    }
}

/// A tool, as a model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolSpec {
    /// What to call it by.
    pub name: String,
    /// When to use it.
    pub description: String,
    /// A JSON Schema of its arguments.
    pub input_schema: serde_json::Value,
}

/// What a model answered.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    /// The model that answered, which may be the fallback.
    pub model: String,
    /// Its thinking, text and calls.
    pub content: Vec<Block>,
    /// Why it stopped.
    pub stop: StopReason,
    /// What it cost.
    pub usage: Usage,
}

impl Reply {
    /// What it counts as, with an estimate where the server gave no figures.
    pub(crate) fn charge(&self, request: &Request<'_>) -> Charge {
        Charge { model: self.model.clone(), usage: self.usage.or_estimate(request, &self.content) }
    }
}

/// Why a reply ended.
#[derive(Clone, Debug, PartialEq)]
pub enum StopReason {
    /// It is complete, with or without calls.
    Finished,
    /// It was cut at the output limit.
    MaxTokens,
    /// It was cut at the end of the context window.
    WindowFull,
    /// The server wants the turn sent back to go on with it.
    Paused,
    /// The server couldn't make the output fit its schema.
    Invalid,
    /// The model declined, with this explanation if any.
    Refused(String),
}

/// News from a call in flight.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Progress {
    /// More text.
    Text(String),
    /// More thinking.
    Thinking(String),
    /// What has streamed so far is void, and the call will be made again.
    Retrying {
        /// The wait before that.
        delay: Duration,
        /// What went wrong.
        reason: String,
    },
    /// That wait is over.
    Retried,
    /// What has streamed so far is void, and the fallback takes over.
    Switched {
        /// The fallback's id.
        model: String,
    },
    /// Something about the model that the user should know.
    Warning(String),
}

/// Listens to a call in flight. `()` ignores it.
#[async_trait]
pub trait Observer: Send + Sync {
    /// The call waits for this, so a slow listener slows the stream.
    async fn notice(&self, progress: Progress);

    /// An attempt failed, and its tokens count all the same. Returns whether another may be made.
    fn charge(&self, _failed: Charge) -> bool {
        true
    }
}

#[async_trait]
impl Observer for () {
    async fn notice(&self, _: Progress) {}
}

/// The two roles that a session needs.
#[derive(Clone)]
pub struct Models {
    /// Does the work.
    pub worker: Arc<dyn Model>,
    /// Judges it.
    pub evaluator: Arc<dyn Model>,
}

impl Models {
    /// The models that the settings name, with retries. No connection is made until one is called.
    pub fn from_settings(settings: &Settings) -> Self {
        let Some(ModelChoices { worker, evaluator, fallback }) = &settings.models else {
            return Self { worker: Arc::new(Unset), evaluator: Arc::new(Unset) };
        };
        let workers_server = Arc::new(Server::new(worker.endpoint.clone()));
        let evaluators_server = if evaluator.endpoint == worker.endpoint {
            workers_server.clone()
        } else {
            Arc::new(Server::new(evaluator.endpoint.clone()))
        };
        Self {
            worker: with_retries(&workers_server, &worker.id, fallback.as_deref()),
            evaluator: with_retries(&evaluators_server, &evaluator.id, None),
        }
    }
}

/// Stands in where the settings name no model.
struct Unset;

#[async_trait]
impl Model for Unset {
    fn id(&self) -> &str {
        "no model"
    }

    async fn complete(&self, _: &Request<'_>, _: &dyn Observer) -> Result<Reply, ModelError> {
        Err(ModelError::new(
            ErrorKind::Fatal,
            "the settings name no model; set MODEL_ID, or give the session its models",
        ))
    }
}

/// Sends one small request, to see whether a model answers.
pub async fn probe(model: &dyn Model) -> Result<(), String> {
    let question = [Message::user("Ready?")];
    let request = Request::new("Answer in one word.", &question, 16);
    let answer = tokio::time::timeout(Duration::from_secs(60), model.complete(&request, &())).await;
    answer.map_err(|_| "no answer came in a minute".to_owned())?.map(drop).map_err(|error| error.message)
}

fn with_retries(server: &Arc<Server>, id: &str, fallback: Option<&str>) -> Arc<dyn Model> {
    let fallback = fallback.map(|id| on_server(server, id));
    Arc::new(Retrying::new(on_server(server, id), fallback, server.has_answered.clone()))
}

fn on_server(server: &Arc<Server>, id: &str) -> Arc<dyn Model> {
    let server = server.clone();
    let id = id.to_owned();
    match server.endpoint.provider {
        Provider::Anthropic => Arc::new(anthropic::Anthropic { server, id }),
        Provider::OpenAi => Arc::new(openai::OpenAi::new(server, id)),
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::io;

    use super::http::EventStream;

    pub fn block_on<T>(future: impl Future<Output = T>) -> T {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
    }

    pub(super) fn chunked(text: &str, size: usize) -> EventStream {
        let chunks: Vec<io::Result<_>> = text.as_bytes().chunks(size).map(|c| Ok(c.to_vec().into())).collect();
        EventStream::new(futures_util::stream::iter(chunks))
    }
}
