//! A teammate's life: the same loop as the lead's, asleep on its inbox in between.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    sync::{Arc, Weak},
};

use async_trait::async_trait;

use super::{
    Team,
    roster::{Doing, LEAD, Member, PLAN_FIRST, Plan, Roster},
    tools,
};
use crate::{
    agent::{Agent, AgentSpec, Call, Effect, Hook, ToolSet, TurnLimit},
    protocol::{Origin, Outcome, Status, ToolOutput},
    text,
};

const MOST_TEAMMATES: usize = 32;
const MOST_CALLS_A_TASK: u32 = 200;
const LONGEST_REPORT: usize = 8000;
const REPORTING: &str = "Your last message of each turn is sent to the lead.";

pub struct Hire {
    pub name: String,
    pub role: String,
    pub prompt: String,
    pub task: Option<String>,
    pub plan: Plan,
}

impl Team {
    pub(super) fn hire(
        self: &Arc<Self>,
        roster: &mut Roster,
        Hire { name, role, mut prompt, task, plan }: Hire,
    ) -> Result<String, String> {
        if text::plain_name(&name)? == LEAD || name.starts_with("agent-") || roster.members.contains_key(&name) {
            return Err(format!("The name {name} is taken."));
        }
        if roster.members.len() >= MOST_TEAMMATES {
            return Err(format!("There are {MOST_TEAMMATES} teammates already, which is the limit."));
        }
        let limit = Arc::new(TurnLimit::new(MOST_CALLS_A_TASK, "it reached its limit of model calls for one task"));
        let supervision = Supervision { team: Arc::downgrade(self), name: name.clone(), limit: limit.clone() };
        let agent = self.spawner.spawn(AgentSpec {
            name: name.clone(),
            tree: roster.main_tree.clone(),
            role: format!("You are {name}, a teammate ({role}) working for `{LEAD}`. {REPORTING}"),
            tools: ToolSet::BaseTools,
            may_ask: false,
            hooks: vec![Arc::new(supervision), limit],
        });
        tools::for_teammate(&agent.tools, self);
        let needs_plan = plan != Plan::NotNeeded;
        roster.members.insert(name.clone(), Member::new(role, agent.context.clone(), plan));
        match task.map(|id| roster.claim(&id, &agent.context)) {
            Some(Ok(assignment)) => prompt = format!("{prompt}\n\n{assignment}"),
            Some(Err(why)) => {
                roster.members.remove(&name);
                return Err(why);
            }
            None if needs_plan => prompt = format!("{prompt}\n\n{PLAN_FIRST}"),
            None => {}
        }
        let lead = roster.lead.clone();
        let member = roster.member(&name)?;
        member.wake(&lead, Origin::User, format!("[From {LEAD}] {prompt}"));
        member.life = Some(tokio::spawn(self.clone().live(agent)));
        roster.drafts.clear();
        Ok(format!("Spawned {name}. Its results will arrive as messages."))
    }

    async fn live(self: Arc<Self>, mut agent: Agent) {
        let context = agent.context.clone();
        loop {
            context.inbox.wait_for(|origin| origin != Origin::Note).await;
            let outcome = agent.run().await;
            let outcome = Outcome { text: agent.turn.answers(), ..agent.end(outcome).await };
            let name = context.name.clone();
            if self.change(move |_, roster| Ok(roster.end_turn(&name, &outcome))).await != Ok(true) {
                return;
            }
        }
    }
}

impl Roster {
    /// Reports to the lead. Returns whether the teammate is still on the team.
    fn end_turn(&mut self, name: &str, outcome: &Outcome) -> bool {
        let Some(member) = self.members.get_mut(name) else { return false };
        let said = text::head_and_tail(&outcome.text, LONGEST_REPORT);
        let stays = member.doing != Doing::Stopping;
        let has_mail = member.context.inbox.has_news();
        let is_waiting = member.is_awaiting_review();
        let holds = member.task.as_ref().map_or(String::new(), |id| format!(" It still holds {id}."));
        let report = match outcome.status {
            _ if !stays => Some(format!("has shut down.{}]\n{said}", self.release(name))),
            Status::Allow if is_waiting => None,
            Status::Allow if has_mail => Some(format!("has answered, and goes on with new mail.{holds}]\n{said}")),
            Status::Allow => Some(format!("finished its turn.{holds}]\n{said}")),
            _ => Some(format!("stopped: {}.{}]\n{said}", outcome.reason, self.release(name))),
        };
        if let Some(report) = report {
            self.lead.inbox.post(Origin::Background, format!("[Teammate {name} {report}"));
        }
        // The gate goes on deferring until the next task has been looked for.
        let mut deferring = None;
        if !stays {
            deferring = self.members.remove(name).and_then(|member| member.defers);
        } else if !has_mail && let Some(member) = self.members.get_mut(name) {
            member.doing = if outcome.status == Status::Allow { Doing::Idle } else { Doing::Stuck };
            if !member.is_awaiting_review() {
                deferring = member.defers.take();
            }
            if member.task.is_none() {
                member.context.move_to(self.main_tree.clone());
            }
        }
        self.dispatch();
        drop(deferring);
        stays
    }
}

/// Holds a teammate to its plan, and stops it between steps.
struct Supervision {
    team: Weak<Team>,
    name: String,
    /// It starts afresh when a task is completed, or given up at the limit.
    limit: Arc<TurnLimit>,
}

impl Supervision {
    async fn look(&self) -> Option<(Doing, Plan)> {
        let team = self.team.upgrade()?;
        team.roster.lock().await.members.get(&self.name).map(|member| (member.doing, member.plan.clone()))
    }
}

#[async_trait]
impl Hook for Supervision {
    async fn before_model(&self, _: &mut Agent) -> ControlFlow<Outcome> {
        if self.look().await.is_none_or(|(doing, _)| doing == Doing::Stopping) {
            Break(Outcome::done())
        } else {
            Continue(())
        }
    }

    async fn post_tool_use(&self, call: &Call<'_>, output: &mut ToolOutput) {
        if call.name == "complete_task" && !output.is_error {
            self.limit.begin_query();
        }
    }

    async fn ended(&self, outcome: &mut Outcome) {
        if outcome.status == Status::MaxTurns {
            self.limit.begin_query();
        }
    }

    async fn pre_tool_use(&self, call: &mut Call<'_>) -> Result<(), String> {
        let acts = matches!(call.effect(), Effect::Run(..) | Effect::Write(_) | Effect::External)
            || call.name == "complete_task";
        match self.look().await {
            Some((_, Plan::Needed)) if acts => Err("Refused: call submit_plan, and wait for its approval.".into()),
            Some((_, Plan::Pending { .. })) if acts => {
                Err("Refused: your plan is waiting for review. End your turn.".into())
            }
            _ => Ok(()),
        }
    }
}
