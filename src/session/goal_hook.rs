//! Holds the lead to its goal: a `Stop` hook that asks the gate.

use std::{
    mem,
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{
    agent::{Agent, Events, Hook, Stop, Stopping},
    gate::{Gate, RoundResult, Submission, announce, terms_in_words},
    goal::{Decision, GoalState},
    protocol::{Activity, Event, Origin, Outcome, Status, lead_in},
};

pub struct GoalHook {
    pub gate: Arc<Gate>,
    pub events: Events,
    /// The edition of the last goal whose terms the worker was given.
    pub briefed: Mutex<Option<(String, u32)>>,
}

fn briefing(goal: &GoalState) -> String {
    format!("{}\n\n{}", goal.condition, terms_in_words(&goal.terms))
}

impl GoalHook {
    /// It follows from the gate's state and not from a message in flight, so no stop or restart can lose it.
    fn brief(&self, goal: &GoalState, agent: &mut Agent) {
        if self.briefed.lock().replace(goal.edition()) == Some(goal.edition()) {
            return;
        }
        let last_text = agent.messages().last().and_then(|message| message.content.last()?.as_text());
        let has_condition = last_text.is_some_and(|text| text.contains(&goal.condition));
        let text = if has_condition { terms_in_words(&goal.terms) } else { briefing(goal) };
        agent.record(Event::User { origin: Origin::Goal, text: text + &self.gate.baseline_in_words(goal) });
    }
}

impl From<RoundResult> for Outcome {
    fn from(RoundResult { decision, notes }: RoundResult) -> Self {
        match decision {
            Decision::Limit(limit) => limit.into(),
            decision => {
                let (status, reason) = decision.ending().unwrap_or((Status::Allow, ""));
                Self { notes, ..Self::new(status, reason) }
            }
        }
    }
}

fn stop_for(result: RoundResult) -> Stop {
    match result.decision {
        Decision::Block { message, .. } => Stop::Block(message),
        _ => Stop::End(result.into()),
    }
}

#[async_trait]
impl Hook for GoalHook {
    async fn user_prompt_submit(&self, _: &mut String) -> Result<(), String> {
        self.gate.begin_query().await;
        Ok(())
    }

    fn heard(&self, message: &str) {
        self.gate.hear_user(message);
    }

    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        self.gate.take_baseline().await;
        if let Err(error) = self.gate.prepare_attempt().await {
            let is_new = self.gate.active().is_some_and(|goal| goal.edits == 0 && goal.iterations == 0);
            if is_new {
                self.gate.clear();
            }
            return Break(Outcome::refused(format!("the goal can't be measured: {error}")));
        }
        if let Some(goal) = self.gate.active() {
            self.events.set_activity(Activity::Working);
            self.brief(&goal, agent);
            self.gate.adopt_checks(|check| agent.note(format!("{} {}", lead_in::REMINDER, announce(check)))).await;
        }
        Continue(())
    }

    async fn stop(&self, stopping: &mut Stopping<'_>) {
        match &stopping.decision {
            // Another hook's block counts toward the same cap.
            Stop::Block(_) => {
                if let Err(limit) = self.gate.count_block() {
                    stopping.decision = Stop::End(limit.into());
                }
            }
            // Another hook may end the run, but only the gate may end it well.
            Stop::End(outcome) if outcome.status.exit_code() != 0 => {}
            _ if self.gate.active().is_none() => {}
            _ if stopping.background => stopping.decision = Stop::Wait,
            _ => {
                let submission =
                    Submission { conversation: stopping.messages, open_work: &stopping.open_work, is_final: false };
                stopping.decision = stop_for(self.gate.hold_round(submission).await);
            }
        }
    }

    async fn ended(&self, outcome: &mut Outcome) {
        let is_over = matches!(
            outcome.status,
            Status::Achieved | Status::Failed | Status::Limit | Status::MaxTurns | Status::Error
        );
        let was_for_goal = self.gate.active().is_some() || matches!(outcome.status, Status::Achieved | Status::Failed);
        if self.gate.pause().is_some() {
            if outcome.status == Status::MaxTurns {
                outcome.reason += "; the goal remains active";
            }
            if matches!(outcome.status, Status::Limit | Status::MaxTurns) && outcome.notes.is_empty() {
                outcome.notes.push("to go on: /goal resume".into());
            }
        }
        self.gate.after_commands().await;
        if is_over && was_for_goal {
            // An achieved round has left the files as they should be.
            if outcome.status != Status::Achieved
                && let Err(error) = self.gate.return_to_best().await
            {
                self.events.emit(Event::notice(format!("The files can't be put back to the best round: {error}")));
            }
            outcome.notes.splice(..0, self.gate.scores().and_then(|scores| scores.summary()));
        }
        self.gate.end_run().await;
        // An interruption must take effect at once.
        if !matches!(outcome.status, Status::Interrupted | Status::Refused) {
            self.gate.tell_diffstat().await;
        }
        // An ending that isn't on disk mustn't pass for a clean one.
        if self.gate.goal().is_some() {
            self.events.sync().await;
        }
        if let Some(failure) = self.events.log_failure() {
            *outcome = Outcome { text: mem::take(&mut outcome.text), ..Outcome::error(failure) };
        }
    }

    fn pinned(&self) -> Option<String> {
        self.gate
            .active()
            .map(|goal| format!("The active goal:\n{}{}", briefing(&goal), self.gate.scores_in_words(&goal)))
    }
}
