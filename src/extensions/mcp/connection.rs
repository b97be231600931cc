//! One live MCP server, over stdio or streamable HTTP.

use std::{
    collections::HashMap,
    io,
    path::Path,
    pin::Pin,
    process::Stdio,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::{self, Poll},
};

use regex_lite::{Captures, Regex};
use rmcp::{
    RoleClient, ServiceExt,
    service::{ClientInitializeError, RunningService},
    transport::{
        StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use tokio::io::{AsyncRead, ReadBuf};

use crate::{
    config::McpServer,
    exec::{Executor, process},
    model, text,
};

const LARGEST_MESSAGE: usize = 8 << 20;
const MOST_BETWEEN_CALLS: usize = 32 << 20;

static VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\$\{(\w+)(?::-([^}]*))?\}").ok());

pub type Failure = Box<dyn std::error::Error + Send + Sync>;

pub struct Connection {
    pub service: RunningService<RoleClient, ()>,
    /// What it has sent since it was last called.
    unasked: Arc<AtomicUsize>,
    _process: Option<process::ProcessTree>,
}

/// Ends a server that floods us, since each of its requests waits in memory until it reads the answer.
struct Metered<R>(R, Arc<AtomicUsize>);

impl<R: AsyncRead + Unpin> AsyncRead for Metered<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut task::Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.1.load(Relaxed) > MOST_BETWEEN_CALLS {
            return Poll::Ready(Err(io::Error::other("it floods us")));
        }
        let before = buffer.filled().len();
        let polled = Pin::new(&mut self.0).poll_read(context, buffer);
        self.1.fetch_add(buffer.filled().len() - before, Relaxed);
        polled
    }
}

/// Fills in `${VAR}` and `${VAR:-default}`. One that is unset stays as it is, and is added to `unset`.
fn expand(text: &str, unset: &mut Vec<String>) -> String {
    let value = |found: &Captures<'_>| {
        let set = std::env::var(&found[1]).ok().filter(|value| !value.is_empty());
        set.or(found.get(2).map(|default| default.as_str().to_owned())).unwrap_or_else(|| {
            unset.push(found[1].to_owned());
            found[0].to_owned()
        })
    };
    VARIABLE.as_ref().map_or(text.into(), |variable| variable.replace_all(text, value)).into_owned()
}

/// A transport's own message is mostly the name of its type.
fn explain(error: ClientInitializeError) -> String {
    match error {
        ClientInitializeError::TransportError { error, .. } => {
            format!("{}; check its entry in the settings", text::root_cause(&error))
        }
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => explain(*fallback),
        other => other.to_string(),
    }
}

impl Connection {
    pub fn begin_call(&self) {
        self.unasked.store(0, Relaxed);
    }

    /// Why a call has failed, in our own words if it ran into one of our limits.
    pub fn explain(&self, failure: String) -> String {
        if self.unasked.load(Relaxed) > MOST_BETWEEN_CALLS {
            format!("it sent over {} MiB for one call", MOST_BETWEEN_CALLS >> 20)
        } else if failure.contains("with_max_line_length") {
            format!("it sent a message of over {} MiB", LARGEST_MESSAGE >> 20)
        } else {
            failure
        }
    }

    pub async fn open(
        server: &McpServer,
        executor: &Executor,
        folder: &Path,
        unset: &mut Vec<String>,
    ) -> Result<Self, Failure> {
        let unasked = Arc::<AtomicUsize>::default();
        let mut expand = |text: &String| expand(text, unset);
        match server.kind.as_deref().unwrap_or(if server.url.is_empty() { "stdio" } else { "http" }) {
            "stdio" => {
                let mut command = executor.program(&expand(&server.command), folder);
                command.args(server.args.iter().map(&mut expand));
                command.envs(server.env.iter().map(|(name, value)| (name, expand(value))));
                command.env("CLAUDE_PROJECT_DIR", folder);
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
                let mut tree =
                    process::spawn(command).map_err(|error| format!("can't start `{}`: {error}", server.command))?;
                let (output, input) = tree.child.stdout.take().zip(tree.child.stdin.take()).ok_or("it has no pipes")?;
                let transport = AsyncRwTransport::new_client(Metered(output, unasked.clone()), input)
                    .with_max_line_length(LARGEST_MESSAGE);
                Ok(Self { service: ().serve(transport).await.map_err(explain)?, unasked, _process: Some(tree) })
            }
            "http" | "streamable-http" => {
                let url = expand(&server.url);
                let mut headers = HashMap::new();
                for (name, value) in &server.headers {
                    headers.insert(name.parse()?, expand(value).parse()?);
                }
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
                let config = config.max_sse_event_size(LARGEST_MESSAGE).max_json_response_size(LARGEST_MESSAGE);
                let transport = StreamableHttpClientTransport::with_client(model::http_client(&url.parse()?)?, config);
                Ok(Self { service: ().serve(transport).await.map_err(explain)?, unasked, _process: None })
            }
            other => Err(format!("its type is {other}; goalgate speaks stdio and http").into()),
        }
    }
}
