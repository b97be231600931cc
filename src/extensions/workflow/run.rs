//! Serves one run's requests: replays what the journal has, and starts agents for the rest.

use std::{
    collections::VecDeque,
    ops::ControlFlow::{self, Break, Continue},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use futures_util::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;

use super::{
    Workflows,
    engine::{AgentCall, Engine, Message, Request, Response, Tools},
    journal::Journal,
};
use crate::{
    agent::{Agent, AgentSpec, Hook, ToolSet, TurnLimit},
    protocol::{Event, Outcome, Status},
    text,
};

const MOST_AT_ONCE: usize = 8;
const MOST_AGENTS: usize = 1000;
const MOST_CALLS_AN_AGENT: u32 = 30;
const MOST_QUEUED_BYTES: usize = 64 << 20;
const MOST_LOG_LINES: u32 = 200;
const ROLE: &str = "You are one step of a workflow. A script reads your last message, so give just what is asked for.";

pub struct Run {
    pub workflows: Arc<Workflows>,
    pub id: String,
    pub budget: Option<u64>,
    pub spent: Arc<AtomicU64>,
}

/// An `agent` call that the journal has no result for.
struct Unpaid {
    id: u32,
    key: String,
    call: AgentCall,
}

/// How far a run has come.
#[derive(Default)]
struct RunState {
    /// With its colon.
    phase: String,
    asked: usize,
    done: usize,
    log_lines: u32,
    queued: VecDeque<Unpaid>,
}

impl Run {
    pub async fn serve(&self, mut engine: Engine, mut journal: Journal) -> Result<String, String> {
        let mut state = RunState::default();
        let mut running = FuturesUnordered::new();
        let mut shown = String::new();
        loop {
            while running.len() < MOST_AT_ONCE
                && let Some(Unpaid { id, key, call }) = state.queued.pop_front()
            {
                running.push(async move { (id, key, self.ask(id, call).await) });
            }
            let doing = format!("{}{} of {}", state.phase, state.done, text::count(state.asked, "agent"));
            if doing != shown && engine.requests.is_empty() {
                let news = Event::Helper { name: self.id.clone(), doing: Some(doing.clone()) };
                self.workflows.lead.events.emit(news);
                shown = doing;
            }
            let response = tokio::select! {
                Some((id, key, result)) = running.next() => {
                    if let Ok(value) = &result {
                        journal.record(&key, value).map_err(|error| format!("can't write its journal: {error}"))?;
                    }
                    state.done += 1;
                    Some((id, result))
                }
                request = engine.requests.recv() => match request.ok_or("the script's engine stopped")? {
                    Message::Ended(result) => return result,
                    Message::Request(request) => self.take(request, &mut state, &mut journal).await?,
                },
            };
            if let Some(response) = response {
                let _ = engine.responses.send(response);
            }
        }
    }

    /// Returns the response, if there is one at once.
    async fn take(
        &self,
        request: Request,
        state: &mut RunState,
        journal: &mut Journal,
    ) -> Result<Option<Response>, String> {
        match request {
            Request::Diff { id } => {
                let diff = self.workflows.gate.diff(None).await;
                return Ok(Some((id, diff.map(Value::from).map_err(|error| error.to_string()))));
            }
            Request::Agent { .. } if state.asked == MOST_AGENTS => {
                return Err(format!("it asked for more than {MOST_AGENTS} agents"));
            }
            Request::Agent { id, call } => {
                state.asked += 1;
                let (key, known) = journal.look_up(&call);
                if let Some(known) = known {
                    state.done += 1;
                    return Ok(Some((id, Ok(known))));
                }
                state.queued.push_back(Unpaid { id, key, call });
                if state.queued.iter().map(|unpaid| unpaid.call.prompt.len()).sum::<usize>() > MOST_QUEUED_BYTES {
                    return Err(format!("its waiting prompts take over {} MiB of memory", MOST_QUEUED_BYTES >> 20));
                }
            }
            Request::Phase { text } => {
                state.phase = format!("{}: ", text::brief(&text, 60));
                self.log(state, &format!("Phase: {text}"));
            }
            Request::Log { text } => self.log(state, &text),
        }
        Ok(None)
    }

    fn log(&self, state: &mut RunState, line: &str) {
        if state.log_lines < MOST_LOG_LINES {
            state.log_lines += 1;
            self.workflows.lead.events.for_agent(&self.id).emit(Event::output(text::head_and_tail(line, 2000)));
        }
    }

    async fn ask(&self, number: u32, call: AgentCall) -> Result<Value, String> {
        if call.prompt.trim().is_empty() {
            return Err("an agent's prompt is empty".into());
        }
        let mut agent = self.spawn(number, call.label.as_deref().unwrap_or("agent"), call.tools);
        let Some(schema) = call.schema else { return answer(&mut agent, &call.prompt).await.map(Value::from) };

        let validator = jsonschema::validator_for(&schema).map_err(|error| format!("bad schema: {error}"))?;
        let prompt = format!("{}\n\nAnswer with JSON alone, fitting this schema: {schema}", call.prompt);
        let fault = match fitting(&answer(&mut agent, &prompt).await?, &validator) {
            Ok(value) => return Ok(value),
            Err(fault) => fault,
        };
        let prompt = format!("That doesn't fit the schema: {fault}\nAnswer again, with JSON alone.");
        fitting(&answer(&mut agent, &prompt).await?, &validator)
            .map_err(|fault| format!("an agent's answer didn't fit its schema, twice: {fault}"))
    }

    fn spawn(&self, number: u32, label: &str, tools: Tools) -> Agent {
        self.workflows.spawner.spawn(AgentSpec {
            name: format!("{}/{} {number}", self.id, text::brief(label, 40)),
            tree: self.workflows.tree.clone(),
            role: ROLE.into(),
            tools: match tools {
                Tools::All(true) => ToolSet::BaseTools,
                Tools::Only(names) if !names.is_empty() => ToolSet::Only(names),
                Tools::All(false) | Tools::Only(_) => ToolSet::None,
            },
            may_ask: false,
            hooks: vec![
                Arc::new(Budget { most: self.budget, spent: self.spent.clone() }),
                Arc::new(TurnLimit::new(MOST_CALLS_AN_AGENT, "an agent reached its limit of 30 model calls")),
            ],
        })
    }
}

async fn answer(agent: &mut Agent, prompt: &str) -> Result<String, String> {
    let outcome = agent.ask(prompt).await;
    if outcome.status == Status::Allow { Ok(outcome.text) } else { Err(outcome.reason) }
}

fn fitting(answer: &str, validator: &jsonschema::Validator) -> Result<Value, String> {
    let value = serde_json::from_str(text::unfenced(answer)).map_err(|error| error.to_string())?;
    validator.validate(&value).map_err(|error| text::brief(&error.to_string(), 500))?;
    Ok(value)
}

/// The run's token budget, which its agents share.
struct Budget {
    most: Option<u64>,
    spent: Arc<AtomicU64>,
}

#[async_trait]
impl Hook for Budget {
    async fn before_model(&self, _: &mut Agent) -> ControlFlow<Outcome> {
        match self.most.filter(|most| self.spent.load(Relaxed) >= *most) {
            Some(most) => {
                Break(Outcome::new(Status::Limit, format!("the workflow's budget of {most} tokens is spent")))
            }
            None => Continue(()),
        }
    }

    fn spent(&self, tokens: u64) {
        self.spent.fetch_add(tokens, Relaxed);
    }
}
