//! Where commands, and the side tasks that they started, reach the session. It is the same whether the lead is idle or not.

use std::collections::HashMap;

use tokio::{
    sync::mpsc,
    task::{Id, JoinSet},
};

use super::router::{Action, CommandRouter, Dispatch, Routed};
use crate::protocol::{Command, Event, Outcome, Status};

/// It is apart from the agent, so that it can work while the agent does.
pub struct Intake {
    pub router: CommandRouter,
    commands: mpsc::Receiver<(u64, Command)>,
    side_tasks: JoinSet<Dispatch>,
    /// The command that each is serving.
    serving: HashMap<Id, u64>,
    last_run: u64,
    is_running: bool,
}

impl Intake {
    pub fn new(router: CommandRouter, commands: mpsc::Receiver<(u64, Command)>) -> Self {
        Self { router, commands, side_tasks: JoinSet::new(), serving: HashMap::new(), last_run: 0, is_running: false }
    }

    /// Serves the next command, or takes what a side task came to. Dropping this loses neither.
    pub async fn next(&mut self, is_busy: bool) -> Dispatch {
        let (id, dispatch) = tokio::select! {
            biased;
            Some(ended) = self.side_tasks.join_next_with_id() => {
                let (task, dispatch) = ended.unwrap_or_else(|failure| (failure.id(), Dispatch::Done(Outcome::error(failure))));
                (self.serving.remove(&task).unwrap_or_default(), dispatch)
            }
            received = self.commands.recv() => {
                let Some((id, command)) = received else { return Dispatch::Start(Action::Quit) };
                match self.router.route(command, is_busy || self.has_side_tasks()) {
                    Routed::Now(dispatch) => (id, dispatch),
                    Routed::Later(work) => {
                        self.serving.insert(self.side_tasks.spawn(work).id(), id);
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
            Dispatch::Start(Action::Work(_) | Action::SetGoal(_) | Action::EditGoal(_)) => {
                (Some(self.last_run + 1), None)
            }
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
        for command in std::mem::take(&mut self.serving).into_values() {
            self.acknowledge(command, &Dispatch::Done(Outcome::refused("it was interrupted")));
        }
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
