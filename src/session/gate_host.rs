//! Joins the gate to a session: its news becomes events, and its checks meet the session's rules.

use std::sync::Arc;

use async_trait::async_trait;

use super::meter::usage_event;
use crate::{
    agent::Context,
    gate::{Host, News, Permit},
    goal::Spender,
    permission::{Approver, Permissions, Ruling},
    protocol::{Activity, Event, Question},
};

pub struct SessionHost {
    pub lead: Arc<Context>,
    pub permissions: Arc<Permissions>,
}

#[async_trait]
impl Host for SessionHost {
    fn hear(&self, news: News) {
        let events = &self.lead.events;
        match news {
            News::Goal(goal) => {
                self.permissions.asker.set_has_goal(goal.phase.is_active());
                events.emit(Event::GoalStatus(goal));
            }
            News::Checking => events.set_activity(Activity::Checking),
            News::Checked(result) => events.emit(Event::Check(result)),
            News::Evaluating => events.set_activity(Activity::Evaluating),
            News::Spent(spent) => events.emit(usage_event(Spender::Evaluator, None, spent)),
            News::Round(round) => events.emit(Event::Gate(round)),
            News::Notice(text) => events.emit(Event::notice(text)),
        }
    }

    fn rule_on(&self, command: &str) -> Permit {
        match self.permissions.rule_on_command(command) {
            Ruling::Allow => Permit::Allow,
            Ruling::Ask(why, _) | Ruling::MustAsk(why) => Permit::Ask(why),
            Ruling::Deny(why) => Permit::Deny(why),
        }
    }

    async fn approve(&self, command: &str, why: &str) -> Result<(), String> {
        let question = Question::new(command, format!("it would be run as a check at every round, and {why}"));
        self.permissions.asker.ask_for(&self.lead, question, Approver::PersonOrFlag).await?;
        Ok(())
    }
}
