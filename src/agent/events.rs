//! The one way out for events: masked, logged, folded, then sent to the front end.

use std::{borrow::Cow, collections::BTreeMap, mem, sync::Arc};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::mpsc;

use crate::{
    config::Secrets,
    model::{Observer, Progress},
    protocol::{Activity, Event, Summary},
    store::Log,
};

#[derive(Clone)]
pub struct Events {
    shared: Arc<Shared>,
    /// Set for an agent other than the lead.
    agent: Option<Arc<str>>,
}

struct Shared {
    sender: mpsc::Sender<Event>,
    log: Mutex<Log>,
    summary: Mutex<Summary>,
    secrets: Secrets,
}

impl Events {
    pub fn new(sender: mpsc::Sender<Event>, log: Log, summary: Summary, secrets: Secrets) -> Self {
        Self { shared: Arc::new(Shared { sender, log: log.into(), summary: summary.into(), secrets }), agent: None }
    }

    pub fn for_agent(&self, name: &str) -> Self {
        Self { shared: self.shared.clone(), agent: Some(name.into()) }
    }

    /// For what concerns the whole session, whichever agent it came from.
    pub fn for_session(&self) -> Self {
        Self { shared: self.shared.clone(), agent: None }
    }

    pub async fn emit(&self, event: Event) {
        self.emit_and(event, |_| {}).await;
    }

    /// The only wait comes first, so an aborted run has done all of this or none.
    pub async fn emit_and(&self, event: Event, apply: impl FnOnce(&Event)) {
        let slot = self.shared.sender.reserve().await;
        let (event, mut line) = self.masked(event);
        apply(&event);
        let event = match &self.agent {
            Some(name) => {
                let event = Event::Agent { name: name.to_string(), event: Box::new(event) };
                line = serde_json::to_string(&event).unwrap_or_default();
                event
            }
            None => event,
        };
        let mut log = self.shared.log.lock();
        if event.is_lasting() && (log.is_started() || !matches!(event, Event::Result(_) | Event::Activity(_))) {
            log.append(&line);
        }
        if let (Event::GoalStatus(_), Some(file)) = (&event, log.file()) {
            tokio::task::spawn_blocking(move || file.sync_data());
        }
        self.summary().apply(&event);
        // A front end that has gone doesn't stop the log.
        if let Ok(slot) = slot {
            slot.send(event);
        }
    }

    /// For text that is stored somewhere other than the log.
    pub fn mask(&self, text: &str) -> String {
        self.shared.secrets.mask(text).into_owned()
    }

    fn masked(&self, event: Event) -> (Event, String) {
        let line = serde_json::to_string(&event).unwrap_or_default();
        match self.shared.secrets.mask(&line) {
            Cow::Borrowed(_) => (event, line),
            Cow::Owned(masked) => (serde_json::from_str(&masked).unwrap_or(Event::Discarded), masked),
        }
    }

    /// Only the lead's activity is the session's.
    pub async fn set_activity(&self, activity: Activity) {
        if self.agent.is_none() && self.summary().activity != activity {
            self.emit(Event::Activity(activity)).await;
        }
    }

    pub fn summary(&self) -> MutexGuard<'_, Summary> {
        self.shared.summary.lock()
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.shared.log.lock()
    }
}

/// Turns a model call's progress into events.
pub struct ProgressEmitter {
    events: Events,
    /// Whether the reply is for the transcript.
    streams: bool,
    /// What the session was doing before a retry.
    interrupted: Mutex<Activity>,
}

impl ProgressEmitter {
    pub fn streaming(events: &Events) -> Self {
        Self { streams: true, ..Self::quiet(events) }
    }

    pub fn quiet(events: &Events) -> Self {
        Self { events: events.clone(), streams: false, interrupted: Mutex::default() }
    }
}

#[async_trait]
impl Observer for ProgressEmitter {
    async fn notice(&self, progress: Progress) {
        let events = &self.events;
        match progress {
            Progress::Text(text) if self.streams => events.emit(Event::TextDelta { text }).await,
            Progress::Thinking(text) if self.streams => events.emit(Event::ThinkingDelta { text }).await,
            Progress::Text(_) | Progress::Thinking(_) => {}
            Progress::Retrying { delay, reason } => {
                let doing = events.summary().activity.clone();
                *self.interrupted.lock() = doing;
                events.emit(Event::Discarded).await;
                events.emit(Event::Activity(Activity::Retrying { seconds: delay.as_secs_f64(), reason })).await;
            }
            Progress::Warning(text) => events.for_session().emit(Event::notice(text)).await,
            Progress::Retried => {
                let doing = self.interrupted.lock().clone();
                events.set_activity(doing).await;
            }
            Progress::Switched { model } => {
                events.emit(Event::Discarded).await;
                let text = format!("The model is overloaded; {model} takes over for this query.");
                events.emit(Event::notice(text)).await;
            }
        }
    }
}

/// What one mechanism last said that its helpers were doing, by name.
#[derive(Default)]
pub struct ShownHelpers(BTreeMap<String, String>);

impl ShownHelpers {
    /// The events that bring a front end from then to `now`.
    pub fn update(&mut self, now: BTreeMap<String, String>) -> Vec<Event> {
        let before = mem::replace(&mut self.0, now);
        let gone = before.keys().filter(|name| !self.0.contains_key(*name)).map(|name| (name, None));
        let changed = self.0.iter().filter(|(name, doing)| before.get(*name) != Some(doing));
        let changed = changed.map(|(name, doing)| (name, Some(doing)));
        gone.chain(changed).map(|(name, doing)| Event::Helper { name: name.clone(), doing: doing.cloned() }).collect()
    }
}
