//! The gate with a session's sandbox, rules and events, but with no worker and no log.

use std::sync::Arc;

use super::{
    Options, SessionDir, SessionError, assemble::confine, driven::NamesTheJudge, gate_host::SessionHost, models_of,
};
use crate::{
    agent::{Context, EventQueue, Events, Hook},
    config::Settings,
    gate::{Gate, GateError, RoundResult, WorkLog},
    goal::{Decision, Goal, PromptGoalEvaluator},
    protocol::{Event, Outcome, Status},
    store::{Log, StoreError, prune_snapshots},
    workspace::Project,
};

/// One round on work that anyone did: what `goalgate verify` runs.
pub struct Verification<'a> {
    /// If they name no model, the condition may ask only that checks pass.
    pub settings: &'a Settings,
    /// How the checks are confined. Nobody is asked anything.
    pub options: Options,
    /// What the work is held to.
    pub goal: Goal,
    /// Round 0 is the merge base of `HEAD` and this.
    pub base: &'a str,
}

impl Verification<'_> {
    /// Gives `each` every event, the last of which is the result. It gives up as soon as `stop` ends.
    pub async fn run(self, stop: impl Future<Output = ()>, mut each: impl FnMut(&Event)) -> Result<(), SessionError> {
        let (gate, events, mut queue) = self.gate()?;
        let mut outcome = {
            let mut verified = std::pin::pin!(gate.verify(self.goal, self.base));
            let mut stop = std::pin::pin!(stop);
            loop {
                tokio::select! {
                    Some(event) = queue.next() => each(&event),
                    result = &mut verified => break outcome_of(result),
                    () = &mut stop => break Outcome::new(Status::Interrupted, "stopped before it was done"),
                }
            }
        };
        if self.settings.agent.is_some() {
            NamesTheJudge(models_of(self.settings).evaluator).ended(&mut outcome).await;
        }
        gate.pause();
        gate.close().await;
        events.emit(Event::Result(outcome));
        while let Some(event) = queue.ready() {
            each(&event);
        }
        let project = self.settings.dirs.project(&self.settings.folder);
        let _ = tokio::task::spawn_blocking(move || prune_snapshots(&project)).await;
        Ok(())
    }

    fn gate(&self) -> Result<(Gate, Events, EventQueue), SessionError> {
        let settings = self.settings;
        let session = SessionDir::new(&settings.dirs, &settings.folder);
        let log = Log::unkept(session).map_err(|source| StoreError::Io { path: "/dev/null".into(), source })?;
        let (events, queue) = Events::new(log, settings.secrets.clone());
        for notice in &settings.notices {
            events.emit(Event::notice(notice));
        }
        let (executor, permissions) =
            confine(settings, &Options { attended: false, ..self.options.clone() }, &events, Vec::new())?;
        let lead = Context::new("lead", Project::of(settings).tree().clone(), events.clone(), WorkLog::default(), true);
        let gate = match (&settings.models, &settings.agent) {
            (None, None) => Gate::builder_without_evaluator(settings),
            _ => Gate::builder(settings, PromptGoalEvaluator::new(models_of(settings).evaluator)),
        };
        Ok((gate.host(Arc::new(SessionHost { lead, permissions })).executor(executor).build()?, events, queue))
    }
}

fn outcome_of(result: Result<RoundResult, GateError>) -> Outcome {
    match result {
        // With no worker to send back, the goal is simply not met.
        Ok(RoundResult { decision: Decision::Block { reason, .. }, notes }) => {
            Outcome { notes, ..Outcome::new(Status::Block, reason) }
        }
        Ok(result) => result.into(),
        Err(error @ (GateError::Io(_) | GateError::NoSnapshots(_))) => Outcome::error(error),
        Err(error) => error.into(),
    }
}
