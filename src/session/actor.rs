//! The session's task. It does one thing at a time with the lead, and stops it by dropping it.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{sync::mpsc, time::sleep};

use super::{
    assemble::Services,
    intake::Intake,
    rewind,
    router::{Action, CommandRouter, Dispatch, NO_GOAL, set_may_ask},
};
use crate::{
    agent::{Agent, History},
    goal::{Limit, Phase},
    protocol::{Activity, Command, Event, Origin, Outcome, Status},
    store::prune_now_and_then,
    text,
};

pub struct SessionActor {
    services: Arc<Services>,
    lead: Agent,
    intake: Intake,
    /// After the user has stopped the work, what is in the inbox waits for them.
    is_held: bool,
}

/// Why something was dropped before its end.
enum Stopped {
    By(Action),
    OutOfTime(Limit),
}

/// Runs `work` while serving commands, until it ends or one of them needs the agent.
async fn run_interruptible<T>(intake: &mut Intake, work: impl Future<Output = T>) -> Result<T, Stopped> {
    tokio::select! {
        biased;
        stopped = serve_meanwhile(intake) => Err(stopped),
        done = work => Ok(done),
    }
}

async fn serve_meanwhile(intake: &mut Intake) -> Stopped {
    let services = intake.router.services.clone();
    let gate = &services.gate;
    loop {
        let is_working = gate.active().is_some_and(|goal| goal.phase == Phase::Working);
        // A paused goal's clock starts when the agent reads its mail, and its budget is tested right after.
        let time_left = gate.time_left().filter(|left| is_working || !left.is_zero());
        tokio::select! {
            dispatch = intake.next(true) => match dispatch {
                Dispatch::Start(Action::Work(_)) | Dispatch::Silently | Dispatch::Deferred => {}
                Dispatch::Start(action) => return Stopped::By(action),
                Dispatch::Done(outcome) if outcome.reason.is_empty() => {}
                Dispatch::Done(outcome) => services.events.emit(Event::notice(outcome.reason)),
            },
            () = sleep(time_left.unwrap_or_default()), if time_left.is_some() => {
                if let Some(limit) = gate.spent_budget() {
                    return Stopped::OutOfTime(limit);
                }
            }
        }
    }
}

impl SessionActor {
    pub fn new(services: Arc<Services>, history: History, commands: mpsc::Receiver<(u64, Command)>) -> Self {
        let (mut lead, extensions) = services.lead_agent();
        lead.history = history;
        lead.measure();
        let intake = Intake::new(CommandRouter { services: services.clone(), extensions }, commands);
        Self { services, lead, intake, is_held: false }
    }

    /// `cut_off` are the helpers that were running when the session's last process ended.
    pub async fn serve(mut self, cut_off: BTreeMap<String, String>) {
        self.recover().await;
        self.tell_of(cut_off);
        let mut next = None;
        loop {
            let action = match next.take() {
                Some(action) => action,
                None => self.wait_for_action().await,
            };
            if matches!(action, Action::Quit) {
                break;
            }
            self.is_held = matches!(action, Action::Pause | Action::Clear | Action::Rewind(_));
            match self.perform(action).await {
                Ok(outcome) => self.report(outcome),
                Err(Stopped::OutOfTime(limit)) => self.report(limit.into()),
                Err(Stopped::By(action)) => next = Some(action),
            }
        }
        self.shut_down().await;
    }

    /// Mends what a killed process left behind.
    async fn recover(&mut self) {
        let Services { gate, events, .. } = &*self.services;
        if let Err(error) = gate.recover().await {
            events.emit(Event::notice(format!("A change to the files was cut off, and can't be finished: {error}")));
        }
        if !self.lead.history.open_calls().is_empty() {
            gate.after_crash().await;
            self.lead.answer_open_calls();
        }
    }

    fn tell_of(&mut self, cut_off: BTreeMap<String, String>) {
        let lines: Vec<_> =
            cut_off.iter().map(|(name, doing)| format!("{name} ({})", text::brief(doing, 100))).collect();
        if !lines.is_empty() {
            let ended = text::list(&lines, 50);
            self.lead.note(format!("[goalgate was restarted. These ended with it, and no result will come: {ended}]"));
        }
        for name in cut_off.into_keys() {
            self.services.events.emit(Event::Helper { name, doing: None });
        }
    }

    /// Serves commands while the lead is idle, until there is something for it to do.
    async fn wait_for_action(&mut self) -> Action {
        let Services { gate, events, lead, .. } = &*self.services.clone();
        loop {
            // A `!command` that was typed while idle ends before a message that was typed after it is sent.
            let waits_for_side_task = events.activity() != Activity::Idle;
            let has_goal = gate.active().is_some();
            let is_held = self.is_held;
            // An idle session's goal is paused. Only the user may go on with it, so no job or schedule wakes the lead.
            let wakes = |origin| match origin {
                Origin::User | Origin::Goal => !is_held,
                Origin::Schedule => !has_goal,
                Origin::Background => !has_goal && !is_held,
                Origin::Gate | Origin::Note => false,
            };
            let dispatch = tokio::select! {
                biased;
                dispatch = self.intake.next(false) => dispatch,
                origin = lead.inbox.wait_for(wakes), if !waits_for_side_task => return Action::Work(origin),
            };
            let still_waits = waits_for_side_task && self.intake.has_side_tasks();
            match dispatch {
                Dispatch::Silently => {}
                Dispatch::Deferred => events.set_activity(Activity::Working),
                Dispatch::Start(Action::Work(_)) if still_waits => self.is_held = false,
                Dispatch::Start(action) => return action,
                Dispatch::Done(outcome) if !still_waits => self.report(outcome),
                Dispatch::Done(outcome) if outcome.reason.is_empty() => {}
                Dispatch::Done(outcome) => events.emit(Event::notice(outcome.reason)),
            }
        }
    }

    /// Says that the session is idle again.
    fn report(&mut self, outcome: Outcome) {
        self.record_notes();
        self.lead.measure();
        self.tell_of_undone_files();
        self.services.events.emit(Event::Result(outcome));
    }

    fn tell_of_undone_files(&self) {
        for remark in self.services.bash.executor.take_untold() {
            self.services.events.emit(Event::notice(remark));
        }
    }

    /// A note wakes nobody, and would be lost with the process if it stayed in the inbox.
    fn record_notes(&mut self) {
        while let Some((origin, text)) = self.lead.context.inbox.take_if(|origin| origin == Origin::Note) {
            self.lead.record(Event::User { origin, text });
        }
    }

    async fn perform(&mut self, action: Action) -> Result<Outcome, Stopped> {
        let services = self.services.clone();
        let Services { gate, events, lead, .. } = &*services;
        let was_busy = events.activity() != Activity::Idle;
        let forget_goals_mail = || while lead.inbox.take_if(|origin| origin == Origin::Goal).is_some() {};
        match action {
            Action::Work(origin) => self.work(origin).await,
            Action::SetGoal(goal) => {
                forget_goals_mail();
                lead.inbox.post(Origin::Goal, gate.set(*goal).condition);
                self.work(Origin::Goal).await
            }
            Action::EditGoal(goal) => {
                forget_goals_mail();
                let condition = gate.edit(*goal).unwrap_or_default().condition;
                lead.inbox
                    .post(Origin::Goal, format!("[The user edited the goal. Your work so far stays.]\n{condition}"));
                self.work(Origin::Goal).await
            }
            Action::Clear => {
                forget_goals_mail();
                if gate.active().is_some()
                    && let Err(error) = gate.return_to_best().await
                {
                    return Ok(error.into());
                }
                events.emit(Event::output(gate.clear().map_or(NO_GOAL.into(), |goal| goal.to_string())));
                // A run that was given up halfway is no success.
                Ok(if was_busy { Outcome::new(Status::Interrupted, "") } else { Outcome::done() })
            }
            Action::Pause | Action::Quit => {
                self.intake.stop_side_tasks().await;
                Ok(match gate.active() {
                    Some(goal) => {
                        events.emit(Event::output(format!("Goal paused: {}", goal.condition)));
                        Outcome::new(Status::Paused, "")
                    }
                    None => Outcome::new(Status::Interrupted, if was_busy { "stopped by the user" } else { "" }),
                })
            }
            Action::Accept => Ok(gate.accept().await.map_or_else(Outcome::from, Outcome::from)),
            Action::Rewind(to) => {
                Ok(match run_interruptible(&mut self.intake, rewind::confirm(&services, to)).await? {
                    // No command is served meanwhile, since half a rewind is worse than either whole.
                    Ok(changes) => rewind::carry_out(&services, to, &changes, &mut self.lead).await,
                    Err(outcome) => outcome,
                })
            }
            Action::Compact(_) if self.lead.history.messages().is_empty() => {
                Ok(Outcome::refused("there is nothing to compact yet"))
            }
            Action::Compact(focus) => {
                events.set_activity(Activity::Working);
                run_interruptible(&mut self.intake, services.compaction.compact(&mut self.lead, Some(&focus))).await?;
                Ok(Outcome::done())
            }
        }
    }

    /// One run of the lead. However it ends, it is cleaned up here and nowhere else.
    async fn work(&mut self, origin: Origin) -> Result<Outcome, Stopped> {
        let context = self.lead.context.clone();
        set_may_ask(&context, origin);
        let run = self.intake.begin_run();
        let lead = &mut self.lead;
        let work = async {
            // Work that the user has just started in the background needs no model call until it has news.
            while !context.inbox.has_news() && context.inbox.is_outstanding() {
                context.events.set_activity(Activity::Waiting);
                context.inbox.wait().await;
            }
            lead.run().await
        };
        let (outcome, stopped_by) = match run_interruptible(&mut self.intake, work).await {
            Ok(outcome) => (outcome, None),
            Err(Stopped::OutOfTime(limit)) => (limit.into(), None),
            Err(Stopped::By(action)) => {
                context.events.emit(Event::Discarded);
                (Outcome::new(Status::Interrupted, ""), Some(action))
            }
        };
        let outcome = self.lead.end(outcome).await;
        self.record_notes();
        self.intake.end_run();
        context.events.emit(Event::RunEnded { run, status: outcome.status });
        stopped_by.map_or(Ok(outcome), |action| Err(Stopped::By(action)))
    }

    async fn shut_down(&mut self) {
        let Services { gate, events, bash, settings, .. } = &*self.services.clone();
        self.intake.stop_side_tasks().await;
        if events.activity() != Activity::Idle {
            let outcome = Outcome::new(Status::Interrupted, "stopped before it was done");
            self.report(Outcome { text: self.lead.turn.text().into(), ..outcome });
        }
        events.freeze_helpers();
        for extension in &self.intake.router.extensions {
            extension.close().await;
        }
        bash.jobs.stop_all(events).await;
        self.tell_of_undone_files();
        if gate.goal().is_some() {
            events.sync().await;
        }
        gate.close().await;
        let dirs = settings.dirs.clone();
        let _ = tokio::task::spawn_blocking(move || prune_now_and_then(&dirs)).await;
    }
}
