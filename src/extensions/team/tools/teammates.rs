//! The tools that start teammates, write to them, and review their plans.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{RosterChange, bounded};
use crate::{
    agent::Context,
    extensions::team::{
        Team,
        roster::{Doing, LEAD, Plan, Review, Roster},
        teammate::Hire,
    },
    protocol::Origin,
    text,
};

#[derive(Deserialize, JsonSchema)]
pub struct SpawnTeammate {
    name: String,
    role: String,
    prompt: String,
    /// A task to start it on
    task_id: Option<String>,
    /// It can't act until you approve its plan
    #[serde(default)]
    require_plan: bool,
}

impl RosterChange for SpawnTeammate {
    const NAME: &'static str = "spawn_teammate";
    const DESCRIPTION: &'static str = "Start an agent that works in parallel, and claims ready tasks when idle. \
        For large goals that split up. Its results wake you; don't poll.";

    fn make(self, team: &Arc<Team>, roster: &mut Roster, _: &Context) -> Result<String, String> {
        let hire = Hire {
            name: self.name,
            role: text::brief(&self.role, 200),
            prompt: bounded(self.prompt, "prompt")?,
            task: self.task_id.filter(|id| !id.is_empty()),
            plan: if self.require_plan { Plan::Needed } else { Plan::NotNeeded },
        };
        team.hire(roster, hire)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListTeammates {}

impl RosterChange for ListTeammates {
    const NAME: &'static str = "list_teammates";
    const DESCRIPTION: &'static str = "List the teammates and what each is doing.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, _: &Context) -> Result<String, String> {
        let lines = roster.members.iter().map(|(name, member)| {
            format!("{name} ({}): {} {}\n", member.role, member.state(), member.task.as_deref().unwrap_or_default())
        });
        Ok(if roster.members.is_empty() { "No teammates.".into() } else { lines.collect() })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SendMessage {
    to: String,
    content: String,
}

impl RosterChange for SendMessage {
    const NAME: &'static str = "send_message";
    const DESCRIPTION: &'static str = "Send a message to a teammate, or to `lead`.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, caller: &Context) -> Result<String, String> {
        let content = bounded(self.content, "message")?;
        roster.send(&self.to, format!("[From {}] {content}", caller.name))?;
        Ok(format!("Sent to {}.", self.to))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RequestPlan {
    teammate: String,
    /// What to plan
    task: String,
}

impl RosterChange for RequestPlan {
    const NAME: &'static str = "request_plan";
    const DESCRIPTION: &'static str = "Stop a teammate from acting until you have approved its plan.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, _: &Context) -> Result<String, String> {
        let task = bounded(self.task, "task")?;
        roster.send(&self.teammate, format!("[From {LEAD}] Before you act, call submit_plan for: {task}"))?;
        roster.member(&self.teammate)?.plan = Plan::Needed;
        Ok(format!("Asked {} for a plan.", self.teammate))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SubmitPlan {
    plan: String,
}

impl RosterChange for SubmitPlan {
    const NAME: &'static str = "submit_plan";
    const DESCRIPTION: &'static str = "Send your plan to the lead for approval, then end your turn.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, caller: &Context) -> Result<String, String> {
        let request = format!("req_{:08x}", fastrand::u32(..));
        let text = bounded(self.plan, "plan")?;
        roster.send(LEAD, format!("[Plan {request} from {}] Answer with review_plan.\n{text}", caller.name))?;
        roster.member(&caller.name)?.plan = Plan::Pending { request: request.clone(), text };
        Ok(format!("Submitted as {request}. End your turn; the answer will wake you."))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ReviewPlan {
    request_id: String,
    approve: bool,
    feedback: Option<String>,
}

impl RosterChange for ReviewPlan {
    const NAME: &'static str = "review_plan";
    const DESCRIPTION: &'static str = "Approve or reject a teammate's plan.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, _: &Context) -> Result<String, String> {
        let review = if self.approve { Review::Approve } else { Review::Reject };
        roster.review(&self.request_id, review, &self.feedback.unwrap_or_default())
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct RequestShutdown {
    teammate: String,
}

impl RosterChange for RequestShutdown {
    const NAME: &'static str = "request_shutdown";
    const DESCRIPTION: &'static str =
        "Have a teammate stop after its current step. Its unfinished task goes back to pending.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, lead: &Context) -> Result<String, String> {
        let member = roster.member(&self.teammate)?;
        member.doing = Doing::Stopping;
        member.wake(lead, Origin::Background, "[Shut down]".into());
        Ok(format!("{} is stopping.", self.teammate))
    }
}
