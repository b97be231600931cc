//! Cron schedules. One timer sleeps until the next is due, and its prompt goes to the lead's inbox.

mod alarm;
mod jobs;
mod tools;

use std::{io, mem, ops::ControlFlow, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use jiff::Timestamp;
pub use jobs::ScheduleScope;
use jobs::{Job, Jobs};
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinHandle};

use crate::{
    agent::{Agent, Context, Extension, Hook, ShownHelpers, ToolRegistry},
    disk,
    protocol::{Event, Origin, Outcome},
};

pub struct Schedules {
    jobs: Arc<Mutex<Jobs>>,
    lead: Arc<Context>,
    changed: Notify,
    /// Held while news is emitted, so that it arrives in order.
    shown: tokio::sync::Mutex<ShownHelpers>,
    /// The jobs whose prompts are in the inbox.
    undelivered: Mutex<Vec<String>>,
    timer: Mutex<Option<JoinHandle<()>>>,
}

impl Schedules {
    pub fn new(folder: PathBuf, lead: &Arc<Context>, fires: ScheduleScope) -> Self {
        Self {
            jobs: Arc::new(Jobs::new(folder, fires).into()),
            lead: lead.clone(),
            changed: Notify::new(),
            shown: tokio::sync::Mutex::default(),
            undelivered: Mutex::default(),
            timer: Mutex::default(),
        }
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Jobs) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let jobs = self.jobs.clone();
        let events = &self.lead.events;
        let result = disk::blocking(move || work(&mut jobs.lock())).await;
        let mut shown = self.shown.lock().await;
        let (complaints, doing) = {
            let mut jobs = self.jobs.lock();
            (mem::take(&mut jobs.complaints), jobs.all.iter().map(|job| (job.id.clone(), job.describe())).collect())
        };
        for event in shown.update(doing).into_iter().chain(complaints.into_iter().map(Event::notice)) {
            events.emit(event);
        }
        result.map_err(|error| format!("The schedules can't be read: {error}"))
    }

    /// Changes the list of jobs, under the lock that the project's sessions share.
    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Vec<Job>) -> T + Send + 'static,
    ) -> Result<T, String> {
        self.with(|jobs| jobs.change(|jobs, _| work(jobs))).await
    }

    async fn keep_time(self: Arc<Self>) {
        self.begin_query();
        let mut next = None;
        loop {
            tokio::select! {
                () = alarm::ring_at(next) => {}
                () = self.changed.notified() => {}
            }
            next = match self.with(|jobs| Ok((jobs.take_due(Timestamp::now())?, jobs.next()))).await {
                Ok((due, next)) => {
                    self.deliver(due);
                    next
                }
                Err(why) => {
                    self.lead.events.emit(Event::notice(why));
                    None
                }
            };
        }
    }

    fn deliver(&self, due: Vec<Job>) {
        let mut undelivered = self.undelivered.lock();
        for job in due {
            // While a goal is paused, repeats mustn't pile up.
            if !undelivered.contains(&job.id) {
                self.lead.inbox.post(Origin::Schedule, format!("{} {}", heading(&job.id), job.prompt));
                undelivered.push(job.id);
            }
        }
    }
}

fn heading(id: &str) -> String {
    format!("[Scheduled {id}]")
}

#[async_trait]
impl Hook for Schedules {
    /// Another session may have added a job since we last looked.
    fn begin_query(&self) {
        if self.jobs.try_lock().is_some_and(|jobs| jobs.fires == ScheduleScope::All && jobs.exist()) {
            self.changed.notify_one();
        }
    }

    /// A one-shot is deleted only once its prompt is in the history.
    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        let newest = agent.history.messages().last().map_or(&[][..], |message| &message.content);
        let is_delivered = |id: &mut String| {
            newest.iter().filter_map(|block| block.as_text()).any(|text| text.starts_with(&heading(id)))
        };
        let delivered: Vec<_> = self.undelivered.lock().extract_if(.., is_delivered).collect();
        if !delivered.is_empty() {
            let is_kept = move |job: &Job| job.recurring || !delivered.contains(&job.id);
            let _ = self.change(|jobs| jobs.retain(is_kept)).await;
        }
        ControlFlow::Continue(())
    }
}

#[async_trait]
impl Extension for Schedules {
    fn register(self: Arc<Self>, tools: &ToolRegistry, _: &mut String, _: &Arc<Context>) {
        *self.timer.lock() = Some(tokio::spawn(self.clone().keep_time()));
        tools::add_to(tools, self);
    }

    async fn close(&self) {
        if let Some(timer) = self.timer.lock().take() {
            timer.abort();
        }
    }
}
