//! Serves commands at once, whatever the agent is doing. What needs the agent itself becomes a [`Action`].

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;

use super::{assemble::Services, gate::ValidatedGoal};
use crate::{
    agent::{Context, Extension, Reaction},
    exec::Confinement,
    goal::{Phase, Terms},
    model::{Usage, catalog::Prices},
    permission::Ruling,
    protocol::{Command, Event, Origin, Outcome, Status, ToolOutput, lead_in},
    tools::BashTool,
};

pub const NO_GOAL: &str = "No goal set";
const USERS_COMMAND_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Work that has the agent to itself. All but `Work` abort what is in flight.
pub enum Action {
    Work(Origin),
    SetGoal(Box<ValidatedGoal>),
    Clear,
    Pause,
    Rewind(u32),
    Compact(String),
    Quit,
}

pub enum Dispatch {
    Done(Outcome),
    /// It needs no answer.
    Silently,
    Start(Action),
    /// It takes a while, but can run beside the agent.
    SideTask(BoxFuture<'static, Dispatch>),
}

pub struct CommandRouter {
    pub services: Arc<Services>,
    pub lead: Arc<Context>,
    pub extensions: Vec<Arc<dyn Extension>>,
}

fn post(lead: &Context, origin: Origin, text: String) -> Dispatch {
    lead.may_ask.store(true, Relaxed);
    lead.inbox.post(origin, text);
    Dispatch::Start(Action::Work(origin))
}

impl CommandRouter {
    pub async fn serve(&self, command: Command) -> Dispatch {
        self.try_serve(command).await.unwrap_or_else(|why| Dispatch::Done(Outcome::refused(why)))
    }

    async fn try_serve(&self, command: Command) -> Result<Dispatch, String> {
        let services = self.services.clone();
        let gate = &self.services.gate;
        let has_goal = gate.controller.active().is_some();
        Ok(match command {
            Command::Prompt(text) if text.trim().is_empty() => return Err("the prompt is empty".into()),
            Command::Prompt(text) => post(&self.lead, Origin::User, text),
            Command::SetGoal(goal) => {
                self.vet_cost(&goal.terms)?;
                Dispatch::Start(Action::SetGoal(Box::new(gate.vet(goal)?)))
            }
            Command::ClearGoal if has_goal => Dispatch::Start(Action::Clear),
            Command::Pause if has_goal || self.lead.inbox.has_news() || services.events.summary().is_attending() => {
                Dispatch::Start(Action::Pause)
            }
            Command::Resume(changes) if has_goal => self.resume(changes).await?,
            Command::ShowGoal if gate.controller.status().is_some() => self.show_goal().await,
            Command::ShowGoal | Command::ClearGoal | Command::Pause | Command::Resume(_) => {
                services.events.emit(Event::output(NO_GOAL)).await;
                Dispatch::Done(Outcome::refused(""))
            }
            Command::Answer { id, answer } => {
                services.permissions.asker.answer(id, answer);
                Dispatch::Silently
            }
            Command::Diff(round) => Dispatch::SideTask(Box::pin(async move {
                Dispatch::Done(services.gate.diff(round).await.err().unwrap_or_else(Outcome::done))
            })),
            Command::Rewind(round) => Dispatch::Start(Action::Rewind(round)),
            Command::Compact(focus) if services.events.summary().is_busy() => {
                *self.lead.wants_compaction.lock() = Some(focus);
                services.events.emit(Event::output("Compacting before the next step")).await;
                Dispatch::Silently
            }
            Command::Compact(focus) => Dispatch::Start(Action::Compact(focus)),
            Command::Shell(line) => self.run_for_user(line)?,
            Command::Extension { name, arguments } => self.run_extension(name, arguments)?,
            Command::Quit => Dispatch::Start(Action::Quit),
        })
    }

    fn run_extension(&self, name: String, arguments: String) -> Result<Dispatch, String> {
        let has_it = |extension: &&Arc<dyn Extension>| extension.commands().iter().any(|(known, _)| known[1..] == name);
        let unknown = || format!("there is no command /{name}; in the dashboard, / lists them");
        let extension = self.extensions.iter().find(has_it).ok_or_else(unknown)?.clone();
        let lead = self.lead.clone();
        Ok(Dispatch::SideTask(Box::pin(async move {
            let (event, next) = match extension.command(&name, &arguments, &lead).await {
                Err(why) => return Dispatch::Done(Outcome::refused(why)),
                Ok(Reaction::Prompt(text)) => return post(&lead, Origin::User, text),
                Ok(Reaction::Show(text)) => (Event::output(text), Dispatch::Done(Outcome::done())),
                Ok(Reaction::Edit(path)) => {
                    (Event::Edit { path: path.display().to_string() }, Dispatch::Done(Outcome::done()))
                }
                Ok(Reaction::Await(text)) => (Event::output(text), Dispatch::Start(Action::Work(Origin::Background))),
            };
            lead.events.emit(event).await;
            next
        })))
    }

    /// The status is the goal's, so that a script can't take a goal that is still open for a success.
    async fn show_goal(&self) -> Dispatch {
        let goal = self.services.gate.controller.status().unwrap_or_default();
        self.services.events.emit(Event::output(goal.to_string())).await;
        let status = match goal.phase {
            Phase::Working | Phase::Paused => Status::Paused,
            Phase::Failed => Status::Failed,
            Phase::Achieved => Status::Achieved,
            Phase::Cleared => Status::Allow,
        };
        Dispatch::Done(Outcome::new(status, ""))
    }

    async fn resume(&self, changes: Terms) -> Result<Dispatch, String> {
        let gate = &self.services.gate;
        self.vet_cost(&changes)?;
        gate.refuse_denied(&changes.checks)?;
        let added: String =
            changes.checks.iter().map(|check| format!("\nA new check, which must exit 0: {check}")).collect();
        let goal = gate.controller.amend(changes).unwrap_or_default();
        gate.publish().await;
        Ok(post(&self.lead, Origin::Goal, format!("{}\nCondition: {}{added}", lead_in::RESUMED, goal.condition)))
    }

    /// A cost budget that can't be counted would never be reached.
    fn vet_cost(&self, terms: &Terms) -> Result<(), String> {
        if terms.cost.is_none() {
            return Ok(());
        }
        let settings = &self.services.settings;
        let prices = Prices(settings.file.prices.clone());
        let choices = settings.models.iter();
        let mut models =
            choices.flat_map(|models| [&models.worker.id, &models.evaluator.id].into_iter().chain(&models.fallback));
        match models.find(|model| prices.cost(model, &Usage::default()).is_none()) {
            Some(model) => Err(format!(
                "--cost needs a price for {model}; add one under \"prices\" in settings.json, or use --tokens"
            )),
            None => Ok(()),
        }
    }

    /// `!command` is the user's own, so it isn't sandboxed or asked about.
    fn run_for_user(&self, line: String) -> Result<Dispatch, String> {
        let services = self.services.clone();
        let inbox = self.lead.inbox.clone();
        if let Ruling::Deny(why) = services.permissions.rule_on_command(&line) {
            return Err(why);
        }
        let BashTool { executor, session, .. } = &services.commands;
        let running = executor.start(&line, &services.settings.folder, Confinement::Free, Some(session.new_output()));
        let running = running.map_err(|error| error.to_string())?;
        Ok(Dispatch::SideTask(Box::pin(async move {
            let id = format!("user_{:08x}", fastrand::u32(..));
            let events = &services.events;
            let started = Instant::now();
            events.emit(Event::ShellStarted { id: id.clone(), command: line.clone() }).await;
            let output = services.commands.follow(&id, &line, running, USERS_COMMAND_TIMEOUT, events).await;
            inbox.post(Origin::Note, format!("{}\n$ {line}\n{}", lead_in::RAN_A_COMMAND, output.content));
            let output = ToolOutput { seconds: started.elapsed().as_secs_f64(), ..output };
            events.emit(Event::ToolFinished { id, output }).await;
            Dispatch::Done(Outcome::done())
        })))
    }
}
