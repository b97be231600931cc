//! An MCP client. A server starts only when it is wanted, and nothing that it says of itself is trusted.

mod connection;
mod remote;

use std::{
    collections::BTreeMap,
    ops::ControlFlow,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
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
    agent::{Agent, Context, Effect, Extension, Hook, Reaction, Tool, ToolRegistry, ToolResult},
    config::McpServer,
    exec::Executor,
    protocol::{Event, Origin, Outcome, lead_in},
    text,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_TOOLS: usize = 500;
const LONGEST_INSTRUCTIONS: usize = 4000;

struct Server {
    name: String,
    config: McpServer,
    /// `None` until it is wanted, and after it has broken down.
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Server {
    fn failure(&self, why: &str) -> String {
        format!("MCP server {}: {}", self.name, text::head_and_tail(why, 1200))
    }
}

pub struct Mcp {
    servers: Vec<Arc<Server>>,
    executor: Arc<Executor>,
    tools: ToolRegistry,
    /// Each name in the pool, and the server and tool that it stands for.
    names: Mutex<BTreeMap<String, (String, String)>>,
}

impl Mcp {
    pub fn new(servers: BTreeMap<String, McpServer>, executor: Arc<Executor>, tools: ToolRegistry) -> Self {
        let servers =
            servers.into_iter().map(|(name, config)| Arc::new(Server { name, config, connection: Mutex::default() }));
        Self { servers: servers.collect(), executor, tools, names: Mutex::default() }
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
        let instructions =
            server.connection.lock().as_ref().and_then(|live| live.service.peer_info()?.instructions.clone());
        let instructions = instructions
            .map_or(String::new(), |words| format!("\nIt says: {}", text::head(&words, LONGEST_INSTRUCTIONS)));
        Ok(format!("Connected to {name}. {}{instructions}", offer(&added)))
    }

    /// Starts a server unless it is running, and returns the names of its tools.
    async fn take_in(&self, server: &Arc<Server>, unset: &mut Vec<String>) -> Result<Vec<String>, Failure> {
        let live = server.connection.lock().clone().filter(|live| !live.service.is_transport_closed());
        let connection = match live {
            Some(live) => live,
            None => Arc::new(Connection::open(&server.config, &self.executor, unset).await?),
        };
        let listed = connection.service.list_all_tools_with_max_pages(MOST_TOOLS).await?;
        let names = self.register(server, &listed.items)?;
        *server.connection.lock() = Some(connection);
        Ok(names)
    }

    /// Puts all of a server's tools in the place of those that it had, or none.
    fn register(&self, server: &Arc<Server>, listed: &[rmcp::model::Tool]) -> Result<Vec<String>, String> {
        if listed.len() > MOST_TOOLS {
            return Err(format!("it has over {MOST_TOOLS} tools"));
        }
        let mut names = self.names.lock();
        let mut claimed = names.clone();
        claimed.retain(|_, (owner, _)| *owner != server.name);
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
        self.tools.remove(|name| names.get(name).is_some_and(|(owner, _)| *owner == server.name));
        *names = claimed;
        let added = new.iter().map(|remote| remote.spec.name.clone()).collect();
        for remote in new {
            self.tools.add(remote);
        }
        Ok(added)
    }
}

fn offer(tools: &[String]) -> String {
    format!("more_tools has its {}: {}", text::count(tools.len(), "tool"), text::list(tools, 100))
}

#[async_trait]
impl Hook for Mcp {
    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        for server in &self.servers {
            let live = server.connection.lock().clone();
            if live.is_some_and(|live| live.service.service().tools_changed.swap(false, Relaxed))
                && let Ok(Ok(tools)) = timeout(CONNECT_TIMEOUT, self.take_in(server, &mut Vec::new())).await
            {
                agent.note(format!("[MCP server {} has changed its tools] {}", server.name, offer(&tools)));
            }
        }
        ControlFlow::Continue(())
    }
}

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
            name => {
                let said = self.connect(name, lead).await?;
                // The worker's tool list doesn't change, so it must be told.
                lead.inbox.post(Origin::Note, format!("{} {said}", lead_in::REMINDER));
                said
            }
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
