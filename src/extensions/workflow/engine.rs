//! Runs a script on a thread of its own, within limits. It can do nothing but send [`Request`]s.

use std::{
    cell::Cell,
    rc::Rc,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use rquickjs::{CatchResultExt, Context, Ctx, Exception, Function, Module, Object, Promise, Runtime};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::Library;
use crate::text;

const RUNTIME: &str = include_str!("../../../assets/workflows/runtime.js");
const MOST_MEMORY: usize = 64 << 20;
const MOST_STACK: usize = 512 << 10;
/// How long a script may compute without waiting for an agent.
const LONGEST_BURST: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    Agent {
        id: u32,
        #[serde(flatten)]
        call: AgentCall,
    },
    Diff {
        id: u32,
    },
    Phase {
        text: String,
    },
    Log {
        text: String,
    },
}

pub enum Message {
    Request(Request),
    /// The script's result as JSON, or why there is none.
    Ended(Result<String, String>),
}

#[derive(Deserialize)]
pub struct AgentCall {
    pub prompt: String,
    pub schema: Option<Value>,
    pub label: Option<String>,
    pub tools: Tools,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "tools must be true, false or a list of names")]
pub enum Tools {
    All(bool),
    Only(Vec<String>),
}

pub type Response = (u32, Result<Value, String>);

/// Dropping it stops the script.
pub struct Engine {
    pub requests: Receiver<Message>,
    pub responses: mpsc::Sender<Response>,
}

impl Engine {
    pub fn start(library: Arc<Library>, name: String, args: Value) -> Self {
        let (sender, requests) = channel(16);
        let (responses, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let link = Link {
                sender: sender.clone(),
                responses: receiver,
                outstanding: Cell::new(0),
                burst_began: Instant::now().into(),
            };
            let result = execute(&Rc::new(link), library, &name, &args);
            let _ = sender.blocking_send(Message::Ended(result));
        });
        Self { requests, responses }
    }
}

fn import<'js>(ctx: Ctx<'js>, name: &str, source: &str) -> rquickjs::Result<Object<'js>> {
    let (module, evaluated) = Module::declare(ctx, format!("{name}.js"), source)?.eval()?;
    evaluated.result::<()>().transpose()?;
    module.namespace()
}

/// The script's side of its channels.
struct Link {
    sender: Sender<Message>,
    responses: mpsc::Receiver<Response>,
    /// Requests whose response has yet to come.
    outstanding: Cell<u32>,
    burst_began: Cell<Instant>,
}

impl Link {
    fn must_stop(&self) -> bool {
        self.burst_began.get().elapsed() > LONGEST_BURST || self.sender.is_closed()
    }

    fn send(&self, ctx: &Ctx<'_>, json: &str) -> rquickjs::Result<()> {
        let bad = |error| Exception::throw_type(ctx, &format!("bad arguments: {error}"));
        let request = serde_json::from_str(json).map_err(bad)?;
        if matches!(request, Request::Agent { .. } | Request::Diff { .. }) {
            self.outstanding.update(|count| count + 1);
        }
        let sent = self.sender.blocking_send(Message::Request(request));
        sent.map_err(|_| Exception::throw_message(ctx, "the run was stopped"))
    }

    /// `None` if none will ever come.
    fn next_response(&self) -> Option<Response> {
        if self.outstanding.get() == 0 || self.must_stop() {
            return None;
        }
        let response = self.responses.recv().ok()?;
        self.outstanding.update(|count| count - 1);
        self.burst_began.set(Instant::now());
        Some(response)
    }
}

fn execute(link: &Rc<Link>, library: Arc<Library>, name: &str, args: &Value) -> Result<String, String> {
    let runtime = Runtime::new().map_err(|error| error.to_string())?;
    runtime.set_memory_limit(MOST_MEMORY);
    runtime.set_max_stack_size(MOST_STACK);
    let watched = link.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || watched.must_stop())));
    let result = Context::full(&runtime).map_err(|error| error.to_string())?.with(|ctx| {
        match drive(&ctx, link, library, name, args).catch(&ctx) {
            Ok(result) => result.ok_or_else(|| "it waits for a promise that nothing will settle".to_owned()),
            Err(error) => Err(text::brief(&error.to_string(), 600)),
        }
    });
    result.map_err(|why| {
        if link.must_stop() {
            let seconds = LONGEST_BURST.as_secs();
            format!("the script ran for {seconds}s without waiting for an agent; look for an endless loop")
        } else if why.contains("out of memory") || why.ends_with("null") {
            // With no memory left for an error, the engine throws null.
            format!("the script ran out of memory; it may use {} MiB", MOST_MEMORY >> 20)
        } else {
            why
        }
    })
}

/// Runs the script, and settles its promises as the responses come. `None` if it is left waiting for nothing.
fn drive<'js>(
    ctx: &Ctx<'js>,
    link: &Rc<Link>,
    library: Arc<Library>,
    name: &str,
    args: &Value,
) -> rquickjs::Result<Option<String>> {
    let outlet = link.clone();
    let send = Function::new(ctx.clone(), move |ctx: Ctx<'js>, json: String| outlet.send(&ctx, &json))?;
    let load = Function::new(ctx.clone(), move |ctx: Ctx<'js>, name: String| match library.source(&name) {
        Ok(source) => import(ctx, &name, &source),
        Err(why) => Err(Exception::throw_message(&ctx, &why)),
    })?;
    let connect: Function<'_> = import(ctx.clone(), "runtime", RUNTIME)?.get("default")?;
    let script: Object<'_> = connect.call((send, load))?;
    let start: Function<'_> = script.get("start")?;
    let settle: Function<'_> = script.get("settle")?;

    let finished: Promise<'_> = start.call((name, args.to_string()))?;
    loop {
        match finished.finish() {
            Err(rquickjs::Error::WouldBlock) => {}
            result => return result.map(Some),
        }
        match link.next_response() {
            Some((id, Ok(value))) => settle.call::<_, ()>((id, true, value.to_string()))?,
            Some((id, Err(why))) => settle.call::<_, ()>((id, false, why))?,
            None => return Ok(None),
        }
    }
}
