//! The one way out for events: masked, logged, then sent to the front end.
//!
//! Emitting never waits, so a change and its event can't be parted by a stop. The agent waits for [`Events::room`]
//! instead, at points where it is safe to be dropped.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    mem,
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use crate::{
    config::Secrets,
    model::{Observer, Progress},
    protocol::{Activity, Event},
    store::Log,
};

/// Unread events, past which the agent waits for its front end.
const BACKLOG: usize = 256;

#[derive(Clone)]
pub struct Events {
    shared: Arc<Shared>,
    /// Set for an agent other than the lead.
    agent: Option<Arc<str>>,
}

struct Shared {
    sender: mpsc::UnboundedSender<Event>,
    unread: watch::Sender<usize>,
    log: Mutex<Log>,
    activity: Mutex<Activity>,
    secrets: Secrets,
    /// Those that are running; `None` once the session is closing.
    helpers: Mutex<Option<HashSet<String>>>,
}

/// The front end's end.
pub struct EventQueue {
    receiver: mpsc::UnboundedReceiver<Event>,
    unread: watch::Sender<usize>,
}

impl EventQueue {
    pub async fn next(&mut self) -> Option<Event> {
        self.receiver.recv().await.inspect(|_| self.count_as_read())
    }

    pub fn ready(&mut self) -> Option<Event> {
        self.receiver.try_recv().ok().inspect(|_| self.count_as_read())
    }

    fn count_as_read(&self) {
        self.unread.send_modify(|unread| *unread -= 1);
    }
}

impl Events {
    pub fn new(log: Log, secrets: Secrets) -> (Self, EventQueue) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let unread = watch::Sender::new(0);
        let shared = Shared {
            sender,
            unread: unread.clone(),
            log: log.into(),
            activity: Mutex::default(),
            secrets,
            helpers: Some(HashSet::new()).into(),
        };
        (Self { shared: Arc::new(shared), agent: None }, EventQueue { receiver, unread })
    }

    pub fn for_agent(&self, name: &str) -> Self {
        Self { shared: self.shared.clone(), agent: Some(name.into()) }
    }

    /// For what concerns the whole session, whichever agent it came from.
    pub fn for_session(&self) -> Self {
        Self { shared: self.shared.clone(), agent: None }
    }

    /// Waits until the front end has caught up, or gone.
    pub async fn room(&self) {
        let mut unread = self.shared.unread.subscribe();
        tokio::select! {
            biased;
            _ = unread.wait_for(|unread| *unread < BACKLOG) => {}
            () = self.shared.sender.closed() => {}
        }
    }

    pub fn emit(&self, event: Event) {
        self.emit_and(event, |_| {});
    }

    /// `apply` sees the event as the log has it, with keys masked.
    pub fn emit_and(&self, event: Event, apply: impl FnOnce(&Event)) {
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
        if (event.is_lasting() || self.is_a_helpers_milestone(&event))
            && (log.is_started() || !matches!(event, Event::Result(_) | Event::Activity(_)))
        {
            log.append(&line);
        }
        match &event {
            Event::Activity(activity) => self.shared.activity.lock().clone_from(activity),
            Event::Result(_) => *self.shared.activity.lock() = Activity::Idle,
            Event::GoalStatus(_) => {
                let shared = self.shared.clone();
                tokio::task::spawn_blocking(move || shared.sync());
            }
            _ => {}
        }
        self.shared.unread.send_modify(|unread| *unread += 1);
        // A front end that has gone doesn't stop the log.
        let _ = self.shared.sender.send(event);
    }

    pub fn secrets(&self) -> &Secrets {
        &self.shared.secrets
    }

    /// From now on, the log keeps a helper that ends as running, so that the next start knows that it was cut off.
    pub fn freeze_helpers(&self) {
        *self.shared.helpers.lock() = None;
    }

    /// The log keeps only that a helper began and ended.
    fn is_a_helpers_milestone(&self, event: &Event) -> bool {
        match (event, &mut *self.shared.helpers.lock()) {
            (Event::Helper { name, doing: Some(_) }, Some(running)) => running.insert(name.clone()),
            (Event::Helper { name, doing: None }, Some(running)) => {
                running.remove(name);
                true
            }
            _ => false,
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

    pub fn activity(&self) -> Activity {
        self.shared.activity.lock().clone()
    }

    /// Only the lead's activity is the session's.
    pub fn set_activity(&self, activity: Activity) {
        if self.agent.is_none() && self.activity() != activity {
            self.emit(Event::Activity(activity));
        }
    }

    /// Waits until the log is on disk, or has failed to get there.
    pub async fn sync(&self) {
        let shared = self.shared.clone();
        let _ = tokio::task::spawn_blocking(move || shared.sync()).await;
    }

    /// Why the log is behind, if it is.
    pub fn log_failure(&self) -> Option<String> {
        self.shared.log.lock().failure()
    }
}

impl Shared {
    fn sync(&self) {
        let Some(file) = self.log.lock().file() else { return };
        let result = file.sync_data();
        self.log.lock().note_sync(result);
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
        events.room().await;
        match progress {
            Progress::Text(text) if self.streams => events.emit(Event::TextDelta { text }),
            Progress::Thinking(text) if self.streams => events.emit(Event::ThinkingDelta { text }),
            Progress::Text(_) | Progress::Thinking(_) => {}
            Progress::Retrying { delay, reason } => {
                *self.interrupted.lock() = events.activity();
                events.emit(Event::Discarded);
                events.emit(Event::Activity(Activity::Retrying { seconds: delay.as_secs_f64(), reason }));
            }
            Progress::Warning(text) => events.for_session().emit(Event::notice(text)),
            Progress::Retried => {
                let doing = self.interrupted.lock().clone();
                events.set_activity(doing);
            }
            Progress::Switched { model, why } => {
                events.emit(Event::Discarded);
                let text = format!("The model {why}; {model} takes over for this query.");
                events.emit(Event::notice(text));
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
