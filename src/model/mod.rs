//! Messages, the [`Model`] trait, and the servers behind it.

mod anthropic;
pub(crate) mod catalog;
mod chat;
mod client;
mod error;
mod http;
mod message;
mod picture;
mod probe;
mod quirk;
mod replay;
mod responses;
mod retry;
mod room;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use client::Client;
pub use error::{ErrorKind, ModelError};
use http::Server;
pub(crate) use http::{http_client, read_body};
pub(crate) use message::BYTES_PER_TOKEN;
pub use message::{Block, Charge, Message, Role, ToolUse, Usage, text_of};
pub use picture::Picture;
pub use probe::{probe, probe_with_tool};
pub use replay::Replay;
use replay::Wire;
use retry::Retrying;
pub(crate) use room::OutputRoom;
use serde::Serialize;
use serde_json::{Value, value::RawValue};

use crate::config::{Effort, ModelChoices, Settings};

/// A language model.
#[async_trait]
pub trait Model: Send + Sync {
    /// Its name, for messages and prices.
    fn id(&self) -> &str;

    /// Called when the user starts a new query.
    fn begin_query(&self) {}

    /// One whole reply, with its progress told to `observer` on the way.
    async fn complete(&self, request: &Request<'_>, observer: &dyn Observer) -> Result<Reply, ModelError>;

    /// Its context window in tokens, if its server tells.
    async fn window(&self) -> Option<u32> {
        None
    }

    /// The ids of the models on its server, if that lists them.
    async fn siblings(&self) -> Vec<String> {
        Vec::new()
    }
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
    /// How long it may be until the conversation goes on, so that its cache can be made to last.
    pub expected_wait: Duration,
}

impl<'a> Request<'a> {
    /// A request with no tools and no schema.
    pub fn new(system: &'a str, messages: &'a [Message], max_tokens: u32) -> Self {
        Self { system, tools: &[], messages, max_tokens, schema: None, expected_wait: Duration::ZERO }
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
    pub input_schema: Value,
    /// Whether its arguments can be so long that they should be streamed.
    #[serde(skip)]
    pub has_long_input: bool,
}

impl ToolSpec {
    /// A tool whose arguments are short.
    pub fn new(name: impl Into<String>, description: impl Into<String>, input_schema: Value) -> Self {
        Self { name: name.into(), description: description.into(), input_schema, has_long_input: false }
    }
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
        /// What happened to the first model, such as `is overloaded`.
        why: &'static str,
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

    /// Whether to wait as long as the server asks.
    fn may_wait(&self, _delay: Duration) -> Wait {
        Wait::Briefly
    }
}

/// How a caller takes a server's request to come back later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Someone is waiting, so only for some minutes.
    Briefly,
    /// Nobody is, so for hours if need be.
    Patiently,
    /// Its time would run out first.
    OverBudget,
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
        // A server that we know nothing of may refuse an effort.
        let thinks = catalog::lookup(&evaluator.id).is_some_and(|known| known.thinking != catalog::Thinking::None);
        let workers_server = Arc::new(Server::new(worker.endpoint.clone()));
        let evaluators_server = if evaluator.endpoint == worker.endpoint {
            workers_server.clone()
        } else {
            Arc::new(Server::new(evaluator.endpoint.clone()))
        };
        Self {
            worker: with_retries(&workers_server, &worker.id, worker.effort, fallback.as_deref()),
            evaluator: with_retries(
                &evaluators_server,
                &evaluator.id,
                evaluator.effort.or(thinks.then_some(Effort::High)),
                None,
            ),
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

fn with_retries(server: &Arc<Server>, id: &str, effort: Option<Effort>, fallback: Option<&str>) -> Arc<dyn Model> {
    let client = |id| Arc::new(Client::new(server.clone(), id, effort)) as Arc<dyn Model>;
    Arc::new(Retrying::new(client(id), fallback.map(client), server.has_answered.clone()))
}

/// A list's items. Servers send null for an empty one.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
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
