//! Workflows: where the steps are known, a script sets their order and not a model.

mod engine;
mod journal;
mod library;
mod run;

use std::{collections::BTreeMap, mem, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use journal::Journal;
pub use library::Library;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::task::JoinHandle;

use crate::{
    agent::{Context, Effect, Extension, Hook, Reaction, Spawner, Tool, ToolRegistry, ToolResult},
    gate::Gate,
    protocol::{Event, Origin, Outcome},
    text,
    workspace::Tree,
};

const LONGEST_RESULT: usize = 20_000;
const KEPT: &str = "Its finished steps are kept for resume_from_run_id.";

pub struct Workflows {
    pub library: Arc<Library>,
    pub spawner: Arc<dyn Spawner>,
    pub lead: Arc<Context>,
    pub tree: Tree,
    pub journals: PathBuf,
    pub gate: Arc<Gate>,
    pub running: Mutex<BTreeMap<String, JoinHandle<()>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Input {
    name: String,
    args: Option<Map<String, Value>>,
    /// Most tokens to spend
    budget: Option<u64>,
    /// Replays that run's finished steps free
    resume_from_run_id: Option<String>,
}

fn is_run_of(id: &str, name: &str) -> bool {
    let digits = id.strip_prefix(&format!("wf_{name}_"));
    digits.is_some_and(|digits| digits.len() == 16 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

impl Workflows {
    fn journal_of(&self, run: &str) -> PathBuf {
        self.journals.join(format!("{run}.jsonl"))
    }

    fn start(self: &Arc<Self>, Input { name, args, budget, resume_from_run_id }: Input) -> Result<String, String> {
        self.library.source(&name)?;
        let (id, journal) = match resume_from_run_id.filter(|id| !id.is_empty()) {
            Some(id) if !is_run_of(&id, &name) => return Err(format!("{id} is not a run of {name}.")),
            Some(id) => (id.clone(), Journal::open(&self.journal_of(&id))),
            None => {
                let id = format!("wf_{name}_{:016x}", fastrand::u64(..));
                (id.clone(), Journal::create(&self.journal_of(&id), json!(args.clone().unwrap_or_default())))
            }
        };
        let journal = journal.map_err(|error| format!("Can't open the run {id}: {error}"))?;
        let engine =
            engine::Engine::start(self.library.clone(), name, args.map_or_else(|| journal.args.clone(), Value::from));
        let run = run::Run { workflows: self.clone(), id: id.clone(), budget, spent: Arc::default() };
        let pending = self.lead.inbox.begin_work(format!("workflow {id}"));
        let mut running = self.running.lock();
        let task = tokio::spawn(async move {
            let result = run.serve(engine, journal).await;
            let Self { lead, running, .. } = &*run.workflows;
            lead.events.emit(Event::Helper { name: run.id.clone(), doing: None });
            running.lock().remove(&run.id);
            lead.inbox.post_result(&match result {
                Ok(json) => format!("Workflow {} returned:\n{}", run.id, text::head_and_tail(&json, LONGEST_RESULT)),
                Err(why) => {
                    format!("Workflow {} failed: {why}\n{KEPT}", run.id)
                }
            });
            drop(pending);
        });
        running.insert(id.clone(), task);
        Ok(format!("Started {id}. Its result will arrive as a message."))
    }
}

#[async_trait]
impl Hook for Workflows {
    async fn ended(&self, outcome: &mut Outcome) {
        if outcome.stops_helpers() {
            self.close().await;
        }
    }
}

#[async_trait]
impl Extension for Workflows {
    fn register(self: Arc<Self>, tools: &ToolRegistry, system: &mut String, _: &Arc<Context>) {
        *system += &format!("\n\nWorkflows:{}", self.library.listing());
        tools.add(Start(self));
    }

    fn commands(&self) -> Vec<(String, String)> {
        vec![("/workflow".into(), "list workflows; or run NAME, with JSON arguments or a run's id".into())]
    }

    async fn command(self: Arc<Self>, _: &str, arguments: &str, _: &Arc<Context>) -> Result<Reaction, String> {
        let (name, rest) = arguments.split_once(' ').map_or((arguments, ""), |(name, rest)| (name, rest.trim()));
        let mut input = Input { name: name.into(), ..Input::default() };
        match rest {
            _ if name.is_empty() => return Ok(Reaction::Show(self.library.listing().trim_start().into())),
            "" => {}
            id if id.starts_with("wf_") => input.resume_from_run_id = Some(id.into()),
            json => {
                let bad = |error| format!("the arguments must be a JSON object: {error}");
                input.args = Some(serde_json::from_str(json).map_err(bad)?);
            }
        }
        self.start(input).map(Reaction::Await)
    }

    async fn close(&self) {
        let running = mem::take(&mut *self.running.lock());
        for (id, task) in running {
            task.abort();
            let _ = task.await;
            self.lead.inbox.post(Origin::Note, format!("[Workflow {id} was stopped. {KEPT}]"));
            self.lead.events.emit(Event::Helper { name: id, doing: None });
        }
    }
}

struct Start(Arc<Workflows>);

impl Tool for Start {
    type Input = Input;
    const NAME: &'static str = "workflow";
    const DESCRIPTION: &'static str =
        "Run a listed workflow, a script of many agent calls, in the background. Its result wakes you.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, input: Input, _: &str, _: &Arc<Context>) -> ToolResult {
        Ok(self.0.start(input)?.into())
    }
}
