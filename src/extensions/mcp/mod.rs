//! An MCP client. A server starts only when it is wanted, and nothing that it says of itself is trusted.

mod connection;
mod remote;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use async_trait::async_trait;
use connection::{Connection, Failure};
use parking_lot::Mutex;
use remote::Remote;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use crate::{
    agent::{Context, Effect, Extension, Hook, Reaction, Tool, ToolRegistry, ToolResult},
    config::McpServer,
    exec::Executor,
    protocol::Event,
    text,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_TOOLS: usize = 500;
/// They are sent with every request.
const MOST_TOOL_BYTES: usize = 400_000;

struct Server {
    name: String,
    config: McpServer,
    /// `None` until it is wanted, and after it has broken down.
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Server {
    fn failure(&self, why: &str) -> String {
        format!("MCP server {}: {}", self.name, text::brief(why, 1000))
    }
}

pub struct Mcp {
    servers: Vec<Arc<Server>>,
    executor: Arc<Executor>,
    folder: PathBuf,
    tools: ToolRegistry,
    /// Each name in the pool, and the server and tool that it stands for.
    names: Mutex<BTreeMap<String, (String, String)>>,
}

impl Mcp {
    pub fn new(
        servers: BTreeMap<String, McpServer>,
        executor: Arc<Executor>,
        folder: PathBuf,
        tools: ToolRegistry,
    ) -> Self {
        let servers =
            servers.into_iter().map(|(name, config)| Arc::new(Server { name, config, connection: Mutex::default() }));
        Self { servers: servers.collect(), executor, folder, tools, names: Mutex::default() }
    }

    fn server_names(&self) -> String {
        text::list(&self.servers.iter().map(|server| &server.name).collect::<Vec<_>>(), 100)
    }

    async fn connect(&self, name: &str, lead: &Context) -> Result<String, String> {
        let Some(server) = self.servers.iter().find(|server| server.name == name) else {
            return Err(format!("There is no MCP server called {name}. Known and trusted: [{}]", self.server_names()));
        };
        let mut unset = Vec::new();
        let added = timeout(CONNECT_TIMEOUT, self.take_in(server, &mut unset)).await;
        if !unset.is_empty() {
            let text = format!("MCP server {name} wants variables that aren't set: {}", unset.join(", "));
            lead.events.emit(Event::notice(text));
        }
        let added = added.unwrap_or_else(|_| Err(format!("no answer in {}", text::duration(CONNECT_TIMEOUT)).into()));
        let added = added.map_err(|error| server.failure(&error.to_string()))?;
        Ok(format!(
            "Connected to {name}. more_tools has its {}: {}",
            text::count(added.len(), "tool"),
            text::list(&added, 100)
        ))
    }

    /// Starts a server unless it is running, and returns the names of its tools.
    async fn take_in(&self, server: &Arc<Server>, unset: &mut Vec<String>) -> Result<Vec<String>, Failure> {
        let live = server.connection.lock().clone().filter(|live| !live.service.is_transport_closed());
        let connection = match live {
            Some(live) => live,
            None => Arc::new(Connection::open(&server.config, &self.executor, &self.folder, unset).await?),
        };
        let listed = connection.service.list_all_tools_with_max_pages(MOST_TOOLS).await?;
        let names = self.register(server, &listed.items)?;
        *server.connection.lock() = Some(connection);
        Ok(names)
    }

    /// Adds all of a server's tools to the pool, or none.
    fn register(&self, server: &Arc<Server>, listed: &[rmcp::model::Tool]) -> Result<Vec<String>, String> {
        if listed.len() > MOST_TOOLS {
            return Err(format!("it has over {MOST_TOOLS} tools"));
        }
        let mut names = self.names.lock();
        let mut claimed = names.clone();
        let mut new = Vec::new();
        for tool in listed {
            let remote = Remote::new(server, tool)?;
            let owner = (server.name.clone(), tool.name.to_string());
            match claimed.insert(remote.spec.name.clone(), owner.clone()) {
                None => new.push(remote),
                Some(earlier) if earlier == owner => {}
                Some((other_server, other_tool)) => {
                    let name = remote.spec.name;
                    return Err(format!(
                        "{name} would collide: it is both {} and {other_server}'s {other_tool}",
                        tool.name
                    ));
                }
            }
        }
        let bytes: usize =
            new.iter().map(|remote| remote.spec.description.len() + remote.spec.input_schema.to_string().len()).sum();
        if bytes > MOST_TOOL_BYTES {
            return Err(format!(
                "its tools' descriptions take {} kB, and the limit is {}",
                bytes / 1000,
                MOST_TOOL_BYTES / 1000
            ));
        }
        for remote in new {
            self.tools.add(remote);
        }
        *names = claimed;
        Ok(names.iter().filter(|(_, (owner, _))| *owner == server.name).map(|(name, _)| name.clone()).collect())
    }
}

impl Hook for Mcp {}

#[async_trait]
impl Extension for Mcp {
    fn register(self: Arc<Self>, tools: &ToolRegistry, system: &mut String, _: &Arc<Context>) {
        if !self.servers.is_empty() {
            *system += &format!("\n\nMCP servers, for connect_mcp: {}", self.server_names());
        }
        tools.add(Connect(Arc::downgrade(&self)));
    }

    fn commands(&self) -> Vec<(String, String)> {
        vec![("/mcp".into(), "list MCP servers; with a name, connect to it".into())]
    }

    async fn command(self: Arc<Self>, _: &str, arguments: &str, lead: &Arc<Context>) -> Result<Reaction, String> {
        let line = |server: &Arc<Server>| {
            let state = if server.connection.lock().is_some() { "connected" } else { "not connected" };
            format!("{}: {state}", server.name)
        };
        Ok(Reaction::Show(match arguments.trim_start_matches("connect ").trim() {
            "" if self.servers.is_empty() => {
                "No MCP servers. Add them to .mcp.json, or to mcpServers in settings.json.".into()
            }
            "" => self.servers.iter().map(line).collect::<Vec<_>>().join("\n"),
            name => self.connect(name, lead).await?,
        }))
    }

    async fn close(&self) {
        for server in &self.servers {
            *server.connection.lock() = None;
        }
    }
}

/// Weak, since the client holds the pool that holds this.
struct Connect(Weak<Mcp>);

#[derive(Deserialize, JsonSchema)]
struct Input {
    name: String,
}

impl Tool for Connect {
    type Input = Input;
    const NAME: &'static str = "connect_mcp";
    const DESCRIPTION: &'static str = "Connect to a listed MCP server. Its tools then join those of more_tools.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, input: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        Ok(self.0.upgrade().ok_or("The session is closing.")?.connect(&input.name, context).await?.into())
    }
}
