//! Takes each command at once, whatever the agent is doing. What needs the agent itself becomes an [`Action`].

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;

use super::{assemble::Services, controls::require_price, rewind};
use crate::{
    agent::{Context, Events, Extension, Reaction},
    exec::Confinement,
    gate::{GateError, RewindTo, ValidatedGoal},
    goal::{Goal, GoalState, Phase, Terms},
    permission::Ruling,
    protocol::{Activity, Command, Event, Origin, Outcome, Status, ToolOutput, goal_help, lead_in, nearest_goal_word},
    tools::BashTool,
};

pub const NO_GOAL: &str = "No goal set";
const USERS_COMMAND_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Work that has the agent to itself. All but `Work` stop what is in flight.
pub enum Action {
    Work(Origin),
    SetGoal(Box<ValidatedGoal>),
    EditGoal(Box<ValidatedGoal>),
    Clear,
    Pause,
    Accept,
    Rewind(RewindTo),
    Compact(String),
    Quit,
}

/// What a command comes to.
pub enum Dispatch {
    Done(Outcome),
    /// It needs no answer.
    Silently,
    Start(Action),
    /// It takes a while, and now runs beside the agent as a side task.
    Deferred,
}

pub enum Routed {
    Now(Dispatch),
    Later(BoxFuture<'static, Dispatch>),
}

pub struct CommandRouter {
    pub services: Arc<Services>,
    pub extensions: Vec<Arc<dyn Extension>>,
}

/// Only work that the user asked for may ask the user. A job's result goes on as whatever started it.
pub fn set_may_ask(lead: &Context, origin: Origin) {
    if origin != Origin::Background {
        lead.may_ask.store(origin.is_query(), Relaxed);
    }
}

fn post(lead: &Context, origin: Origin, text: String) -> Dispatch {
    set_may_ask(lead, origin);
    lead.inbox.post(origin, text);
    Dispatch::Start(Action::Work(origin))
}

impl From<GateError> for Outcome {
    fn from(error: GateError) -> Self {
        Self::refused(error.to_string())
    }
}

impl CommandRouter {
    /// It never waits, so a command is taken whole or not at all. `is_attending` is whether anything is in flight.
    pub fn route(&self, command: Command, is_attending: bool) -> Routed {
        self.try_route(command, is_attending).unwrap_or_else(|refusal| Routed::Now(Dispatch::Done(refusal)))
    }

    fn try_route(&self, command: Command, is_attending: bool) -> Result<Routed, Outcome> {
        let Services { gate, events, lead, permissions, .. } = &*self.services;
        let goal = gate.goal().filter(|goal| goal.phase != Phase::Cleared);
        let has_goal = goal.as_ref().is_some_and(|goal| goal.phase.is_active());
        Ok(Routed::Now(match (command, goal) {
            (Command::Prompt(text), _) if text.trim().is_empty() => {
                return Err(Outcome::refused("the prompt is empty"));
            }
            (Command::Prompt(text), _) => post(lead, Origin::User, text),
            (Command::Attach(text), _) => {
                lead.inbox.post(Origin::Note, format!("[Attached input]\n{text}"));
                Dispatch::Silently
            }
            (Command::SetGoalUnlessSlip(slip), _) if has_goal => {
                let word = slip.condition();
                return Err(Outcome::refused(format!(
                    "the goal is kept; did you mean /goal {}? To replace it with that one word, write /goal -- {word}",
                    nearest_goal_word(word)
                )));
            }
            (Command::SetGoal(goal) | Command::SetGoalUnlessSlip(goal), _) => self.set(goal)?,
            (Command::EditGoal(line), _) => self.edit(&line)?,
            (Command::GoalHelp, _) => {
                events.emit(Event::output(goal_help()));
                Dispatch::Done(Outcome::done())
            }
            (Command::ClearGoal, _) if has_goal => Dispatch::Start(Action::Clear),
            (Command::Pause, _) if has_goal || is_attending || lead.inbox.has_news() => Dispatch::Start(Action::Pause),
            (Command::Resume(changes), _) if has_goal => self.resume(changes)?,
            (Command::ShowGoal, Some(goal)) => self.show(&goal),
            (Command::ShowGoal | Command::ClearGoal | Command::Pause | Command::Resume(_), _) => {
                events.emit(Event::output(NO_GOAL));
                Dispatch::Done(Outcome::refused(""))
            }
            (Command::Accept, Some(goal)) if goal.awaits_review && goal.phase == Phase::Paused => {
                Dispatch::Start(Action::Accept)
            }
            (Command::Accept, _) => return Err(GateError::NothingToAccept.into()),
            (Command::SkipBaseline, _) => {
                gate.skip_baseline();
                Dispatch::Silently
            }
            (Command::Answer { id, answer }, _) => {
                permissions.asker.answer(id, answer);
                Dispatch::Silently
            }
            (Command::Diff(round), _) => {
                let services = self.services.clone();
                return Ok(Routed::Later(Box::pin(async move {
                    Dispatch::Done(rewind::show_diff(&services, round).await)
                })));
            }
            (Command::Rewind(round), _) => Dispatch::Start(Action::Rewind(RewindTo::Number(round))),
            (Command::Undo, _) => Dispatch::Start(Action::Rewind(RewindTo::BeforeLastRun)),
            (Command::Compact(_), _) if self.services.settings.agent.is_some() => {
                return Err(Outcome::refused("the agent compacts its own conversation"));
            }
            (Command::Compact(focus), _) if events.activity() != Activity::Idle => {
                *lead.wants_compaction.lock() = Some(focus);
                events.emit(Event::output("Compacting before the next step"));
                Dispatch::Silently
            }
            (Command::Compact(focus), _) => Dispatch::Start(Action::Compact(focus)),
            (Command::Shell(line), _) => return self.run_for_user(line),
            (Command::Extension { name, arguments }, _) => return self.run_extension(name, arguments),
            (Command::Quit, _) => Dispatch::Start(Action::Quit),
        }))
    }

    fn set(&self, goal: Goal) -> Result<Dispatch, Outcome> {
        self.require_prices(&goal.terms)?;
        Ok(Dispatch::Start(Action::SetGoal(Box::new(self.services.gate.validate(goal)?))))
    }

    fn edit(&self, line: &str) -> Result<Dispatch, Outcome> {
        let Services { gate, events, .. } = &*self.services;
        let parse = |line: &str| line.parse::<Goal>().map_err(|error| Outcome::refused(error.0));
        if line.is_empty() {
            let text = gate
                .offer_edit()
                .ok_or_else(|| Outcome::refused("there is no goal to edit; set one with /goal CONDITION"))?;
            events.emit(Event::Draft { text });
            return Ok(Dispatch::Done(Outcome::done()));
        }
        if gate.editable().is_none() {
            return self.set(parse(&if line.starts_with("--") { line.to_owned() } else { format!("edit {line}") })?);
        }
        let goal = match (Terms::parse(line), gate.editable()) {
            (Ok((terms, "")), Some(old)) => old.with(terms),
            _ => parse(line)?,
        };
        self.require_prices(&goal.terms)?;
        Ok(Dispatch::Start(Action::EditGoal(Box::new(gate.validate_edit(goal)?))))
    }

    fn run_extension(&self, name: String, arguments: String) -> Result<Routed, Outcome> {
        let command = format!("/{name}");
        let with_first_word = format!("{command} {}", arguments.split(' ').next().unwrap_or_default());
        let has_it = |extension: &&Arc<dyn Extension>| {
            extension.commands().iter().any(|(known, _)| *known == command || *known == with_first_word)
        };
        let unknown = || Outcome::refused(format!("there is no command {command}; in the dashboard, / lists them"));
        let extension = self.extensions.iter().find(has_it).ok_or_else(unknown)?.clone();
        let lead = self.services.lead.clone();
        Ok(Routed::Later(Box::pin(async move {
            let done = Dispatch::Done(Outcome::done());
            let (event, next) = match extension.command(&name, &arguments, &lead).await {
                Err(why) => return Dispatch::Done(Outcome::refused(why)),
                Ok(Reaction::Prompt(text)) => return post(&lead, Origin::User, text),
                Ok(Reaction::Show(text)) => (Event::output(text), done),
                Ok(Reaction::Edit(path)) => (Event::Edit { path: path.display().to_string() }, done),
                Ok(Reaction::Await(text)) => (Event::output(text), Dispatch::Start(Action::Work(Origin::Background))),
            };
            lead.events.emit(event);
            next
        })))
    }

    /// The status is the goal's, so that a script can't take a goal that is still open for a success.
    fn show(&self, goal: &GoalState) -> Dispatch {
        self.services.events.emit(Event::output(goal.to_string()));
        let status = match goal.phase {
            Phase::Working | Phase::Paused => Status::Paused,
            Phase::Failed => Status::Failed,
            Phase::Achieved => Status::Achieved,
            Phase::Cleared => Status::Allow,
        };
        Dispatch::Done(Outcome::new(status, ""))
    }

    fn resume(&self, changes: Terms) -> Result<Dispatch, Outcome> {
        self.require_prices(&changes)?;
        let added: String =
            changes.checks.iter().map(|check| format!("\nA new check, which must exit 0: {check}")).collect();
        let goal = self.services.gate.amend(changes)?.unwrap_or_default();
        let text = format!("{}\nCondition: {}{added}", lead_in::RESUMED, goal.condition);
        Ok(post(&self.services.lead, Origin::Goal, text))
    }

    /// A cost budget that can't be counted would never be reached.
    fn require_prices(&self, terms: &Terms) -> Result<(), Outcome> {
        if terms.cost.is_none() {
            return Ok(());
        }
        let Services { settings, models, worker, .. } = &*self.services;
        let worker = worker.lock().model.clone();
        let fallback = settings.models.as_ref().and_then(|models| models.fallback.as_deref());
        // Another agent reports its own cost.
        let is_driven = settings.agent.is_some();
        let evaluator = (!is_driven || settings.models.is_some()).then(|| models.evaluator.id());
        (!is_driven)
            .then(|| worker.id())
            .into_iter()
            .chain(evaluator)
            .chain(fallback)
            .try_for_each(|model| require_price(settings, model))
            .map_err(Outcome::refused)
    }

    /// `!command` is the user's own, so it isn't sandboxed or asked about.
    fn run_for_user(&self, line: String) -> Result<Routed, Outcome> {
        let services = self.services.clone();
        if let Ruling::Deny(why) = services.permissions.rule_on_command(&line) {
            return Err(Outcome::refused(why));
        }
        let BashTool { executor, session, .. } = &services.bash;
        let running = executor.start(&line, &services.settings.folder, Confinement::Free, Some(session.new_output()));
        let running = running.map_err(|error| Outcome::refused(error.to_string()))?;
        let mut shown = UsersCommand::begin(&services.events, &line);
        Ok(Routed::Later(Box::pin(async move {
            let output = services.bash.follow(&shown.id, &line, running, USERS_COMMAND_TIMEOUT, &services.lead).await;
            services.lead.inbox.post(Origin::Note, format!("{}\n$ {line}\n{}", lead_in::RAN_A_COMMAND, output.content));
            shown.output = Some(output);
            drop(shown);
            Dispatch::Done(Outcome::done())
        })))
    }
}

/// A `!command` that is on show. It gets its result however it ends.
struct UsersCommand {
    id: String,
    events: Events,
    started: Instant,
    output: Option<ToolOutput>,
}

impl UsersCommand {
    fn begin(events: &Events, line: &str) -> Self {
        let id = format!("user_{:08x}", fastrand::u32(..));
        events.emit(Event::ShellStarted { id: id.clone(), command: line.to_owned() });
        Self { id, events: events.clone(), started: Instant::now(), output: None }
    }
}

impl Drop for UsersCommand {
    fn drop(&mut self) {
        let output = self.output.take().unwrap_or_else(|| ToolOutput::error("Interrupted."));
        let output = ToolOutput { seconds: self.started.elapsed().as_secs_f64(), ..output };
        self.events.emit(Event::ToolFinished { id: self.id.clone(), output });
    }
}
