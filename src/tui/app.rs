//! The dashboard's state, and how events change it. It does no I/O and reads no clock.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use goalgate::{
    exec::SandboxState,
    goal::Phase,
    protocol::{Activity, Command, Event, Format, Origin, Outcome, PlanView, Status},
    text,
};

use super::{asking::Asking, input::Input, keys::Keymap, menu::Menu, transcript::Transcript};
use crate::view::{Summary, helper_of};

const MOST_TRANSCRIPTS: usize = 64;
/// A diff of more lines gets a view of its own.
const LONG_DIFF: usize = 60;
const FLASH: Duration = Duration::from_millis(2000);

/// What the header shows.
#[derive(Default)]
pub struct Place {
    pub folder: String,
    pub branch: Option<String>,
    pub model: String,
    pub effort: Option<String>,
    /// `None` for another agent, which keeps its own.
    pub sandbox: Option<SandboxState>,
}

/// What the state asks of the world.
#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "there is one for each key press at most")]
pub enum SideEffect {
    Send(Command),
    Notify(String),
    Copy(String),
    Export(String),
    CaptureMouse(bool),
    ListFiles,
    EditDraft,
    EditFile(String),
    PickSession,
    NewSession,
    Suspend,
    Interrupt,
    Quit,
}

#[derive(Default)]
pub enum View {
    #[default]
    Main,
    Help {
        scroll: usize,
    },
    Search {
        needle: String,
        missed: bool,
    },
    Rounds(RoundsView),
    Team(TeamView),
}

#[derive(Clone, Copy)]
pub struct TeamView {
    /// An index into the helpers' names.
    pub selected: usize,
    pub plan_scroll: usize,
}

impl TeamView {
    pub fn at(selected: usize) -> Self {
        Self { selected, plan_scroll: 0 }
    }
}

pub struct RoundsView {
    /// An index into the rounds, after round 0; `None` for a diff on its own.
    pub selected: Option<usize>,
    pub detail: Transcript,
}

pub struct App {
    pub place: Place,
    pub keys: Keymap,
    pub summary: Summary,
    pub transcript: Transcript,
    /// The transcripts of sub-agents, teammates and workflows.
    pub helpers: BTreeMap<String, Transcript>,
    pub input: Input,
    pub menu: Menu,
    pub view: View,
    pub asking: Option<Asking>,
    /// When the goal's duration, and the activity, were last reported.
    goal_heard: Instant,
    pub activity_heard: Instant,
    /// A line for the footer, and when it goes.
    pub flash: Option<(String, Instant)>,
    /// Until when another Ctrl+C quits.
    pub quits_until: Option<Instant>,
    /// Ctrl+G was pressed, and the session has yet to confirm it.
    pub clearing: bool,
    /// Work was asked for, and the session has yet to say that it is busy.
    pub is_starting: bool,
    pub captures_mouse: bool,
    /// Messages typed mid-run that the worker has yet to be given.
    pub queued: Vec<String>,
    pub effects: Vec<SideEffect>,
}

impl App {
    pub fn new(place: Place, keys: Keymap, now: Instant) -> Self {
        Self {
            place,
            keys,
            summary: Summary::default(),
            transcript: Transcript::default(),
            input: Input::new("Message, or / for commands"),
            helpers: BTreeMap::new(),
            menu: Menu::default(),
            view: View::Main,
            asking: None,
            goal_heard: now,
            activity_heard: now,
            flash: None,
            quits_until: None,
            clearing: false,
            is_starting: false,
            captures_mouse: true,
            queued: Vec::new(),
            effects: Vec::new(),
        }
    }

    /// Shows where a reopened session left off.
    pub fn reopen(&mut self, summary: Summary, recent: &[Event], now: Instant) {
        if let Some(goal) = &summary.goal {
            self.input.remember(&goal.command_line());
        }
        self.summary = summary;
        for event in recent {
            self.transcript.apply(event, now);
            if let Event::User { origin: Origin::User, text } = event {
                self.input.remember(text);
            }
        }
    }

    pub fn apply(&mut self, event: &Event, now: Instant) {
        let had_goal_running = self.summary.progress.is_running();
        self.summary.apply(event);
        self.is_starting &= !matches!(event, Event::Activity(_) | Event::Result(_));
        let answers_a_command =
            matches!(event, Event::Output { .. } | Event::Result(Outcome { status: Status::Refused, .. }));
        if let Event::Output { text, format: Format::Diff } = event
            && matches!(self.view, View::Main)
            && self.asking.is_none()
            && text.lines().nth(LONG_DIFF).is_some()
        {
            self.view = View::Rounds(RoundsView { selected: None, detail: Transcript::of_round(None) });
        }
        match &mut self.view {
            View::Rounds(rounds) if answers_a_command => rounds.detail.apply(event, now),
            _ => self.transcript.apply(event, now),
        }
        match event {
            Event::GoalStatus(_) => {
                self.goal_heard = now;
                self.clearing = false;
            }
            Event::Usage { goal: Some(_), .. } => self.goal_heard = now,
            Event::Activity(_) => self.activity_heard = now,
            Event::Model { id, effort } => (self.place.model, self.place.effort) = (id.clone(), effort.clone()),
            Event::Draft { text } => {
                // What was being typed stays in the history.
                self.input.take();
                self.input.set(text);
            }
            Event::Commands { commands } => self.menu.extensions.clone_from(commands),
            Event::Edit { path } => self.effects.push(SideEffect::EditFile(path.clone())),
            Event::Agent { name, event } => self.apply_to_helper(name, event, now),
            Event::User { origin: Origin::User, .. } if !self.queued.is_empty() => {
                self.queued.remove(0);
            }
            // The user needs no word of what they did themselves.
            Event::Result(outcome)
                if had_goal_running && !outcome.reason.is_empty() && outcome.status != Status::Interrupted =>
            {
                let reason = text::brief(&outcome.reason, 120);
                self.effects.push(SideEffect::Notify(format!("goalgate: {}: {reason}", outcome.status)));
            }
            _ => {}
        }
        self.follow_questions(now);
    }

    /// Keeps the modal on the oldest question that waits.
    fn follow_questions(&mut self, now: Instant) {
        let question = self.summary.questions.front();
        if question.map(|question| question.id) != self.asking.as_ref().map(|asking| asking.question.id) {
            self.asking = question.map(|question| Asking::new(question.clone(), now));
            if self.asking.is_some() {
                self.view = View::Main;
                self.effects.push(SideEffect::Notify("goalgate is waiting for you".into()));
            }
        }
    }

    fn apply_to_helper(&mut self, agent: &str, event: &Event, now: Instant) {
        let helper = helper_of(agent);
        // A workflow's agents share one transcript, where their streams would run into each other.
        if helper != agent && matches!(event, Event::TextDelta { .. } | Event::ThinkingDelta { .. }) {
            return;
        }
        if self.helpers.len() >= MOST_TRANSCRIPTS && !self.helpers.contains_key(helper) {
            self.helpers.extract_if(.., |name, _| !self.summary.helpers.contains_key(name)).next();
        }
        let transcript = self.helpers.entry(helper.to_owned()).or_default();
        match (event, agent.split_once('/')) {
            // A script's prompts are long and many, so each is folded to a line.
            (Event::User { text, .. }, Some((_, label))) => {
                transcript.apply(&Event::User { origin: Origin::Note, text: format!("{label}: {text}") }, now);
            }
            _ => transcript.apply(event, now),
        }
    }

    /// Those at work, and then those that have ended.
    pub fn helper_names(&self) -> Vec<String> {
        let ended = self.helpers.keys().filter(|name| !self.summary.helpers.contains_key(*name));
        self.summary.helpers.keys().chain(ended).cloned().collect()
    }

    /// The plan of the teammate that the team view has selected.
    pub fn selected_plan(&self) -> Option<&PlanView> {
        let View::Team(TeamView { selected, .. }) = self.view else { return None };
        let name = self.helper_names().into_iter().nth(selected)?;
        self.summary.plan_of(&name)
    }

    /// How much the goal's clock has run since the session last reported it.
    pub fn clock_ahead(&self, now: Instant) -> Duration {
        let is_running = self.summary.goal.as_ref().is_some_and(|goal| goal.phase == Phase::Working);
        if is_running { now.saturating_duration_since(self.goal_heard) } else { Duration::ZERO }
    }

    pub fn flash(&mut self, line: impl Into<String>, now: Instant) {
        self.flash = Some((line.into(), now + FLASH));
    }

    /// When the screen next changes by itself. With nothing going on, never.
    pub fn next_change(&self, now: Instant) -> Option<Instant> {
        let next_second =
            |passed: Duration| now + Duration::from_secs(1) - Duration::from_nanos(passed.subsec_nanos().into());
        let clock = match self.summary.goal.as_ref().filter(|goal| goal.phase == Phase::Working) {
            Some(goal) => Some(next_second(text::seconds(goal.spent.seconds) + self.clock_ahead(now))),
            None if matches!(self.summary.activity, Activity::Idle | Activity::Waiting) => None,
            None => Some(next_second(now.saturating_duration_since(self.activity_heard))),
        };
        let arming = self.asking.as_ref().and_then(|asking| asking.armed_at(&self.input));
        [clock, arming, self.flash.as_ref().map(|(_, until)| *until)].into_iter().flatten().filter(|at| *at > now).min()
    }

    pub fn title(&self) -> String {
        let about = self.summary.shown_goal().map_or(&self.place.folder, |goal| &goal.condition);
        format!("goalgate: {} · {}", self.summary.state().word(), text::brief(about, 60))
    }
}
