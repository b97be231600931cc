//! Joins the gate to a session: its news becomes events, and its checks meet the session's rules.

use std::sync::Arc;

use async_trait::async_trait;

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

impl From<News> for Event {
    fn from(news: News) -> Self {
        match news {
            News::Goal(goal) => Self::GoalStatus(goal),
            News::TakingBaseline => Self::Activity(Activity::Baseline),
            News::Baseline(result) => Self::Baseline(result),
            News::Tally { check, tally } => Self::Tally { check, tally },
            News::Replaying { changed } => Self::Activity(Activity::Replaying { changed }),
            News::Suggestion(command) => Self::Suggestion { command },
            News::Diffstat(stat) => Self::Diffstat(stat),
            News::Checking => Self::Activity(Activity::Checking),
            News::Checked(result) => Self::Check(result),
            News::Measuring => Self::Activity(Activity::Measuring),
            News::Score(attempt) => Self::Score(attempt),
            News::Evaluating => Self::Activity(Activity::Evaluating),
            News::Spent(spent) => Event::usage(Spender::Evaluator, None, spent),
            News::Round(round) => Self::Gate(round),
            News::Notice(text) => Self::notice(text),
        }
    }
}

#[async_trait]
impl Host for SessionHost {
    fn hear(&self, news: News) {
        let events = &self.lead.events;
        if let News::Goal(goal) = &news {
            self.permissions.asker.set_has_goal(goal.phase.is_active());
        }
        match Event::from(news) {
            Event::Activity(activity) => events.set_activity(activity),
            event => events.emit(event),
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
