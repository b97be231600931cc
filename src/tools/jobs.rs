//! Background jobs, with `job_output` and `job_stop`.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::JoinHandle;

use crate::{
    agent::{Context, Effect, Events, Tool, ToolResult},
    exec::Capture,
    protocol::Event,
    text,
};

const LONGEST_RESULT: usize = 8000;
/// Ended jobs whose output can still be read.
const KEPT_ENDED: usize = 20;

#[derive(Clone, Default)]
pub struct Jobs(Arc<Mutex<BTreeMap<u32, Job>>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobKind {
    /// The gate defers until it ends.
    Ending,
    /// It isn't meant to end, so nothing waits for it.
    Service,
}

struct Job {
    capture: Arc<Mutex<Capture>>,
    /// `None` once it has ended.
    task: Option<JoinHandle<()>>,
}

fn name_of(number: u32) -> String {
    format!("job_{number}")
}

impl Jobs {
    /// Runs `result` in the background, and returns what to tell the model.
    pub(super) fn start(
        &self,
        command: &str,
        kind: JobKind,
        capture: Arc<Mutex<Capture>>,
        result: impl Future<Output = String> + Send + 'static,
        context: &Arc<Context>,
    ) -> String {
        let events = context.events.for_session();
        let command = text::head_and_tail(command, 1000).into_owned();
        let name = {
            let mut jobs = self.0.lock();
            let number = jobs.keys().last().map_or(1, |last| last + 1);
            let heading = format!("{}: {command}", name_of(number));
            let pending = (kind == JobKind::Ending).then(|| context.inbox.begin_work(&heading));
            events.emit(Event::Helper { name: name_of(number), doing: Some(text::brief(&command, 200)) });
            let this = self.clone();
            let inbox = context.inbox.clone();
            let gone = context.gone.clone();
            let task = tokio::spawn(async move {
                let result = gone.run_until_cancelled(result).await.unwrap_or_default();
                let (exit, output) = result.split_once('\n').unwrap_or((&result, ""));
                events.emit(Event::Helper { name: name_of(number), doing: None });
                this.take(number);
                inbox.post_result(&format!("{heading}\n{exit}\n{}", text::head_and_tail(output, LONGEST_RESULT)));
                drop(pending);
            });
            jobs.insert(number, Job { capture, task: Some(task) });
            name_of(number)
        };
        match kind {
            JobKind::Service => {
                format!("Started {name} as a service. Read it with job_output, and end it with job_stop.")
            }
            JobKind::Ending => format!("Started {name}. Its result will arrive as a message."),
        }
    }

    /// Marks a job as ended, and returns its task if it wasn't already.
    fn take(&self, number: u32) -> Option<JoinHandle<()>> {
        let mut jobs = self.0.lock();
        let ended: Vec<_> = jobs.iter().filter(|(_, job)| job.task.is_none()).map(|(number, _)| *number).collect();
        for old in ended.iter().rev().skip(KEPT_ENDED) {
            jobs.remove(old);
        }
        jobs.get_mut(&number)?.task.take()
    }

    async fn stop(&self, number: u32, events: &Events) -> bool {
        let Some(task) = self.take(number) else { return false };
        task.abort();
        let _ = task.await;
        events.for_session().emit(Event::Helper { name: name_of(number), doing: None });
        true
    }

    pub async fn stop_all(&self, events: &Events) {
        let numbers: Vec<_> = self.0.lock().keys().copied().collect();
        for number in numbers {
            self.stop(number, events).await;
        }
    }

    fn find(&self, id: &str) -> Result<u32, String> {
        let number = self.0.lock().keys().copied().find(|number| name_of(*number) == id);
        number.ok_or_else(|| format!("There is no job {id}."))
    }

    fn report(&self, number: u32) -> Option<String> {
        let jobs = self.0.lock();
        let job = jobs.get(&number)?;
        let state = if job.task.is_some() { "is running" } else { "has ended" };
        Some(format!("{} {state}.\n{}", name_of(number), job.capture.lock().report()))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    #[serde(alias = "id")]
    job_id: String,
}

pub struct JobOutput(pub Jobs);

impl Tool for JobOutput {
    type Input = Input;
    const NAME: &'static str = "job_output";
    const DESCRIPTION: &'static str = "A background job's output so far.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, input: Input, _: &str, _: &Arc<Context>) -> ToolResult {
        let number = self.0.find(&input.job_id)?;
        Ok(self.0.report(number).unwrap_or_default().into())
    }
}

pub struct JobStop(pub Jobs);

impl Tool for JobStop {
    type Input = Input;
    const NAME: &'static str = "job_stop";
    const DESCRIPTION: &'static str = "End a background job or service.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, input: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        let stopped = self.0.stop(self.0.find(&input.job_id)?, &context.events).await;
        Ok(format!("{} {}.", input.job_id, if stopped { "is stopped" } else { "had already ended" }).into())
    }
}
