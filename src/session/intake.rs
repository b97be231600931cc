//! Where commands, and the side tasks that they started, reach the session. It is the same whether the lead is idle or not.

use tokio::{sync::mpsc, task::JoinSet};

use super::router::{Action, CommandRouter, Dispatch, Routed};
use crate::protocol::{Command, Event, Status};

/// It is apart from the agent, so that it can work while the agent does.
pub struct Intake {
    pub router: CommandRouter,
    commands: mpsc::Receiver<(u64, Command)>,
    /// Each ends with its command's id.
    side_tasks: JoinSet<(u64, Dispatch)>,
    last_run: u64,
    is_running: bool,
}

impl Intake {
    pub fn new(router: CommandRouter, commands: mpsc::Receiver<(u64, Command)>) -> Self {
        Self { router, commands, side_tasks: JoinSet::new(), last_run: 0, is_running: false }
    }

    /// Serves the next command, or takes what a side task came to. Dropping this loses neither.
    pub async fn next(&mut self, is_busy: bool) -> Dispatch {
        let (id, dispatch) = tokio::select! {
            biased;
            Some(Ok(ended)) = self.side_tasks.join_next() => ended,
            received = self.commands.recv() => {
                let Some((id, command)) = received else { return Dispatch::Start(Action::Quit) };
                match self.router.route(command, is_busy || self.has_side_tasks()) {
                    Routed::Now(dispatch) => (id, dispatch),
                    Routed::Later(work) => {
                        self.side_tasks.spawn(async move { (id, work.await) });
                        return Dispatch::Deferred;
                    }
                }
            }
        };
        self.acknowledge(id, &dispatch);
        dispatch
    }

    fn acknowledge(&self, command: u64, dispatch: &Dispatch) {
        let (run, refusal) = match dispatch {
            Dispatch::Start(Action::Work(_)) if self.is_running => (Some(self.last_run), None),
            Dispatch::Start(Action::Work(_) | Action::SetGoal(_)) => (Some(self.last_run + 1), None),
            Dispatch::Done(outcome) if outcome.status == Status::Refused => (None, Some(outcome.reason.clone())),
            _ => (None, None),
        };
        self.router.services.events.emit(Event::Served { command, run, refusal });
    }

    pub fn has_side_tasks(&self) -> bool {
        !self.side_tasks.is_empty()
    }

    pub async fn stop_side_tasks(&mut self) {
        self.side_tasks.shutdown().await;
    }

    /// Returns the run's id.
    pub fn begin_run(&mut self) -> u64 {
        self.is_running = true;
        self.last_run += 1;
        self.last_run
    }

    pub fn end_run(&mut self) {
        self.is_running = false;
    }
}
