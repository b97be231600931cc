//! The session's task: it runs one thing at a time, and aborts it by dropping it.

use std::sync::atomic::Ordering::Relaxed;

use tokio::{sync::mpsc, task::JoinSet, time::sleep};

use super::router::{Action, CommandRouter, Dispatch, NO_GOAL};
use crate::{
    agent::Agent,
    goal::Phase,
    protocol::{Activity, Command, Event, Origin, Outcome, Status},
    store::SessionDir,
};

pub struct SessionActor {
    lead: Agent,
    front: Front,
}

/// The side that faces the front end. It is apart from the agent so that it can work while the agent does.
struct Front {
    router: CommandRouter,
    commands: mpsc::Receiver<Command>,
    side_tasks: JoinSet<Dispatch>,
}

enum Aborted {
    By(Action),
    OutOfTime(Outcome),
}

impl Front {
    async fn next_command(&mut self) -> Command {
        self.commands.recv().await.unwrap_or(Command::Quit)
    }

    /// Runs `work` while serving commands, until it ends or one of them needs the agent.
    async fn run_interruptible<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Aborted> {
        tokio::select! {
            biased;
            aborted = self.serve_while_busy() => Err(aborted),
            done = work => Ok(done),
        }
    }

    async fn serve_while_busy(&mut self) -> Aborted {
        let services = self.router.services.clone();
        let controller = &services.gate.controller;
        loop {
            let is_working = controller.active().is_some_and(|goal| goal.phase == Phase::Working);
            // A paused goal's clock starts when the agent reads its mail, and its budget is tested right after.
            let time_left = controller.time_left().filter(|left| is_working || !left.is_zero());
            let served = tokio::select! {
                command = self.commands.recv() => self.router.serve(command.unwrap_or(Command::Quit)).await,
                Some(Ok(served)) = self.side_tasks.join_next() => served,
                () = sleep(time_left.unwrap_or_default()), if time_left.is_some() => {
                    let Some(limit) = controller.spent_budget() else { continue };
                    return Aborted::OutOfTime(limit.into());
                }
            };
            match served {
                Dispatch::Start(Action::Work(_)) | Dispatch::Silently => {}
                Dispatch::Start(task) => return Aborted::By(task),
                Dispatch::SideTask(work) => {
                    self.side_tasks.spawn(work);
                }
                Dispatch::Done(outcome) if outcome.reason.is_empty() => {}
                Dispatch::Done(outcome) => services.events.emit(Event::notice(outcome.reason)).await,
            }
        }
    }
}

impl SessionActor {
    pub fn new(lead: Agent, router: CommandRouter, commands: mpsc::Receiver<Command>) -> Self {
        Self { lead, front: Front { router, commands, side_tasks: JoinSet::new() } }
    }

    pub async fn serve(mut self) {
        let services = self.front.router.services.clone();
        if !self.lead.history.open_calls().is_empty() {
            services.gate.account_for_crash().await;
            self.lead.answer_open_calls().await;
        }
        let mut next = None;
        // After the user has stopped the work, a job's result waits for them.
        let mut held = false;
        loop {
            let step = match next.take() {
                Some(step) => step,
                None => self.wait(held).await,
            };
            let result = match step {
                Dispatch::Silently => continue,
                Dispatch::Start(Action::Quit) => break,
                Dispatch::Done(outcome) => Ok(outcome),
                Dispatch::SideTask(work) => {
                    services.events.emit(Event::Activity(Activity::Working)).await;
                    match self.front.run_interruptible(work).await {
                        Ok(step) => {
                            next = Some(step);
                            continue;
                        }
                        Err(aborted) => Err(aborted),
                    }
                }
                Dispatch::Start(task) => {
                    held = matches!(task, Action::Pause | Action::Clear | Action::Rewind(_));
                    self.perform(task).await
                }
            };
            next = self.conclude(result).await.map(Dispatch::Start);
        }
        self.shut_down().await;
    }

    /// Reports how something ended. Returns the task that cut it short, if one did.
    async fn conclude(&mut self, result: Result<Outcome, Aborted>) -> Option<Action> {
        while let Some((origin, text)) = self.lead.context.inbox.take_if(|origin| origin == Origin::Note) {
            self.lead.record(Event::User { origin, text }).await;
        }
        let events = &self.lead.context.events;
        match result {
            Ok(outcome) | Err(Aborted::OutOfTime(outcome)) => {
                events.emit(Event::Result(outcome)).await;
                None
            }
            Err(Aborted::By(task)) => {
                if matches!(task, Action::Quit) && events.summary().is_busy() {
                    let outcome = Outcome::new(Status::Interrupted, "stopped before it was done");
                    events.emit(Event::Result(Outcome { text: self.lead.turn.text().into(), ..outcome })).await;
                }
                Some(task)
            }
        }
    }

    async fn shut_down(&mut self) {
        self.front.side_tasks.shutdown().await;
        let CommandRouter { services, extensions, .. } = &self.front.router;
        for extension in extensions {
            extension.close().await;
        }
        services.commands.jobs.stop_all(&services.events).await;
        let dirs = services.settings.dirs.clone();
        let has_goal = services.events.summary().goal.is_some();
        let log = services.events.log().file();
        let tidy = move || {
            if has_goal && let Some(log) = log {
                let _ = log.sync_data();
            }
            SessionDir::prune_now_and_then(&dirs);
        };
        let _ = tokio::task::spawn_blocking(tidy).await;
    }

    async fn wait(&mut self, held: bool) -> Dispatch {
        let inbox = self.lead.context.inbox.clone();
        let has_goal = self.front.router.services.gate.controller.active().is_some();
        // An idle session's goal is paused, and only the user may go on with it.
        let wakes = |origin| match origin {
            Origin::User | Origin::Goal => !held,
            Origin::Schedule => !has_goal,
            Origin::Background => !has_goal && !held,
            Origin::Gate | Origin::Note => false,
        };
        tokio::select! {
            biased;
            command = self.front.next_command() => self.front.router.serve(command).await,
            origin = inbox.wait_for(wakes) => Dispatch::Start(Action::Work(origin)),
        }
    }

    async fn perform(&mut self, task: Action) -> Result<Outcome, Aborted> {
        let services = self.front.router.services.clone();
        let gate = &services.gate;
        let events = &services.events;
        match task {
            Action::Work(origin) => self.work(origin).await,
            Action::SetGoal(goal) => {
                while self.lead.context.inbox.take_if(|origin| origin == Origin::Goal).is_some() {}
                self.lead.context.inbox.post(Origin::Goal, gate.set(*goal).await);
                self.work(Origin::Goal).await
            }
            Action::Clear => {
                let answer = gate.controller.clear().map_or(NO_GOAL.into(), |goal| goal.to_string());
                gate.publish().await;
                events.emit(Event::output(answer)).await;
                // A run that was given up halfway is no success.
                Ok(if events.summary().is_busy() { Outcome::new(Status::Interrupted, "") } else { Outcome::done() })
            }
            Action::Pause | Action::Quit => Ok(match gate.controller.active() {
                Some(goal) => {
                    events.emit(Event::output(format!("Goal paused: {}", goal.condition))).await;
                    Outcome::new(Status::Paused, "")
                }
                None if events.summary().is_busy() => Outcome::new(Status::Interrupted, "stopped by the user"),
                None => Outcome::new(Status::Interrupted, ""),
            }),
            Action::Rewind(round) => {
                let rewound = self.front.run_interruptible(gate.rewind(round, &mut self.lead)).await?;
                Ok(rewound.err().unwrap_or_else(Outcome::done))
            }
            Action::Compact(_) if self.lead.history.messages().is_empty() => {
                Ok(Outcome::refused("there is nothing to compact yet"))
            }
            Action::Compact(focus) => {
                events.set_activity(Activity::Working).await;
                self.front.run_interruptible(services.compaction.compact(&mut self.lead, Some(&focus))).await?;
                Ok(Outcome::done())
            }
        }
    }

    async fn work(&mut self, origin: Origin) -> Result<Outcome, Aborted> {
        if origin != Origin::Background {
            self.lead.context.may_ask.store(origin.is_query(), Relaxed);
        }
        let context = self.lead.context.clone();
        let run = async {
            // Work that the user has just started in the background needs no model call until it has news.
            while !context.inbox.has_news() && context.inbox.is_outstanding() {
                context.events.set_activity(Activity::Waiting).await;
                context.inbox.wait().await;
            }
            self.lead.run().await
        };
        match self.front.run_interruptible(run).await {
            Ok(outcome) | Err(Aborted::OutOfTime(outcome)) => Ok(self.lead.end(outcome).await),
            Err(aborted) => {
                self.lead.context.events.emit(Event::Discarded).await;
                self.lead.end(Outcome::new(Status::Interrupted, "")).await;
                Err(aborted)
            }
        }
    }
}
