//! `schedule_cron`, `list_crons` and `cancel_cron`.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ScheduleScope, Schedules,
    jobs::{Job, next_firing},
};
use crate::agent::{Context, Effect, Tool, ToolRegistry, ToolResult};

const MOST_JOBS: usize = 100;
const LONGEST_PROMPT: usize = 8000;

pub fn add_to(tools: &ToolRegistry, schedules: Arc<Schedules>) {
    tools.add(Schedule(schedules.clone())).add(List(schedules.clone())).add(Cancel(schedules));
}

struct Schedule(Arc<Schedules>);

#[derive(Deserialize, JsonSchema)]
struct NewJob {
    /// Five fields, local time. Run `date` first for a time relative to now
    cron: String,
    prompt: String,
    /// Default true; false fires once
    recurring: Option<bool>,
    /// Default true: it outlives this session
    durable: Option<bool>,
}

impl Tool for Schedule {
    type Input = NewJob;
    const NAME: &'static str = "schedule_cron";
    const DESCRIPTION: &'static str = "Have a prompt sent to you later, for a reminder or a regular chore.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(
        &self,
        NewJob { cron, prompt, recurring, durable }: NewJob,
        _: &str,
        context: &Arc<Context>,
    ) -> ToolResult {
        if prompt.trim().is_empty() || prompt.len() > LONGEST_PROMPT {
            return Err(format!("The prompt must hold 1 to {LONGEST_PROMPT} bytes."));
        }
        let id = format!("cron_{:08x}", fastrand::u32(..));
        let next = next_firing(&cron, Timestamp::now())?;
        let prompt = context.events.mask(&prompt);
        let job = Job {
            id,
            cron,
            prompt,
            recurring: recurring != Some(false),
            durable: durable != Some(false),
            next,
            taken_by: None,
        };
        let said = format!("Scheduled {}, {}", job.id, job.describe());
        if let ScheduleScope::Own(ids) = &mut self.0.jobs.lock().fires {
            ids.push(job.id.clone());
        }
        let added = self.0.change(|jobs| (jobs.len() < MOST_JOBS).then(|| jobs.push(job))).await?;
        self.0.changed.notify_one();
        added.map(|()| said.into()).ok_or_else(|| format!("There are {MOST_JOBS} schedules already; cancel one."))
    }
}

struct List(Arc<Schedules>);

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

impl Tool for List {
    type Input = Nothing;
    const NAME: &'static str = "list_crons";
    const DESCRIPTION: &'static str = "List the schedules.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, _: Nothing, _: &str, _: &Arc<Context>) -> ToolResult {
        let line = |job: &Job| format!("{}, {}\n", job.id, job.describe());
        let listing: String = self.0.change(move |jobs| jobs.iter().map(line).collect()).await?;
        Ok(if listing.is_empty() { "No schedules.".into() } else { listing }.into())
    }
}

struct Cancel(Arc<Schedules>);

#[derive(Deserialize, JsonSchema)]
struct JobId {
    job_id: String,
}

impl Tool for Cancel {
    type Input = JobId;
    const NAME: &'static str = "cancel_cron";
    const DESCRIPTION: &'static str = "Cancel a schedule.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, JobId { job_id }: JobId, _: &str, _: &Arc<Context>) -> ToolResult {
        let id = job_id.clone();
        let removed = self.0.change(move |jobs| jobs.extract_if(.., |job| job.id == id).count()).await?;
        if removed > 0 {
            Ok(format!("Cancelled {job_id}.").into())
        } else {
            Err(format!("There is no schedule {job_id}."))
        }
    }
}
