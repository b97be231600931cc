//! Who is on the team, and what each is doing. All of it changes under one lock, so the gate never sees a gap.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use tokio::task::JoinHandle;

use super::{
    graph::{Scope, Task, TaskStore},
    worktrees::Worktrees,
};
use crate::{
    agent::{Context, PendingWork},
    gate::Gate,
    protocol::{Origin, PlanView, Stage},
    workspace::Tree,
};

pub const LEAD: &str = "lead";
pub const PLAN_FIRST: &str = "Call submit_plan first, and wait for its approval.";
const MOST_BOUNCES: u32 = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Plan {
    NotNeeded,
    /// None has been submitted for this assignment, or the last was rejected.
    Needed,
    Pending {
        request: String,
        text: String,
    },
    Approved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doing {
    Working,
    Idle,
    /// Its last run broke off, so it claims nothing until someone writes to it.
    Stuck,
    Stopping,
}

#[derive(Clone, Copy)]
pub enum Review {
    Approve,
    Reject,
}

pub struct Member {
    pub role: String,
    pub context: Arc<Context>,
    pub doing: Doing,
    pub plan: Plan,
    pub task: Option<String>,
    /// Held while the lead's gate must defer.
    pub defers: Option<PendingWork>,
    pub life: Option<JoinHandle<()>>,
}

impl Member {
    pub fn new(role: String, context: Arc<Context>, plan: Plan) -> Self {
        Self { role, context, doing: Doing::Working, plan, task: None, defers: None, life: None }
    }

    pub fn state(&self) -> &'static str {
        match (self.doing, &self.plan) {
            (Doing::Stopping, _) => "stopping",
            (_, Plan::Pending { .. }) => "waiting for approval",
            (Doing::Working, _) => "working",
            (Doing::Idle | Doing::Stuck, _) => "idle",
        }
    }

    pub fn is_awaiting_review(&self) -> bool {
        matches!(self.plan, Plan::Pending { .. })
    }

    pub fn pending_plan(&self) -> Option<PlanView> {
        let Plan::Pending { request, text } = &self.plan else { return None };
        Some(PlanView { request: request.clone(), teammate: self.context.name.clone(), text: text.clone() })
    }

    pub fn wake(&mut self, lead: &Context, origin: Origin, text: String) {
        if self.doing != Doing::Stopping {
            self.doing = Doing::Working;
        }
        self.defers.get_or_insert_with(|| {
            lead.inbox
                .begin_work(format!("teammate {}: at work, or waiting for you to review its plan", self.context.name))
        });
        self.context.inbox.post(origin, text);
    }

    /// An approval, or a request for one, belongs to one assignment.
    pub fn reassign(&mut self, task: Option<String>) {
        self.task = task;
        if self.plan != Plan::NotNeeded {
            self.plan = Plan::Needed;
        }
    }
}

pub struct Roster {
    pub lead: Arc<Context>,
    pub main_tree: Tree,
    session_id: String,
    gate: Arc<Gate>,
    pub members: BTreeMap<String, Member>,
    pub store: TaskStore,
    pub worktrees: Worktrees,
    /// Tasks made in the lead's current turn, which may yet get their edges and worktrees.
    pub drafts: HashSet<String>,
    /// Tasks that couldn't be given out, of which the lead has been told.
    pub unclaimable: HashSet<String>,
    /// Messages since the user last spoke or a task was completed.
    pub bounces: u32,
}

impl Roster {
    pub fn new(
        lead: Arc<Context>,
        store: TaskStore,
        worktrees: Worktrees,
        session_id: String,
        gate: Arc<Gate>,
    ) -> Self {
        Self {
            main_tree: lead.tree(),
            session_id,
            gate,
            lead,
            members: BTreeMap::new(),
            store,
            worktrees,
            drafts: HashSet::new(),
            unclaimable: HashSet::new(),
            bounces: 0,
        }
    }

    pub fn scope(&self) -> Scope {
        Scope { session: self.session_id.clone(), goal: self.gate.active().map(|goal| goal.id) }
    }

    /// The tasks of the work in hand that aren't done.
    pub fn open_tasks(&self) -> Vec<String> {
        let scope = self.scope();
        let open = self.store.known().filter(|task| task.is_in(&scope) && task.view.status != Stage::Completed);
        open.map(|task| format!("task, {}: {}", task.view.status, task.view.subject)).collect()
    }

    pub fn member(&mut self, name: &str) -> Result<&mut Member, String> {
        self.members.get_mut(name).ok_or_else(|| format!("There is no teammate called {name}."))
    }

    pub fn tell(&mut self, name: &str, text: String) -> Result<(), String> {
        let lead = self.lead.clone();
        match name {
            LEAD => lead.inbox.post(Origin::Background, text),
            name => match self.member(name)? {
                Member { doing: Doing::Stopping, .. } => return Err(format!("{name} is shutting down.")),
                member => member.wake(&lead, Origin::Background, text),
            },
        }
        Ok(())
    }

    /// Mail that an agent chose to send, which could go back and forth for ever.
    pub fn send(&mut self, name: &str, text: String) -> Result<(), String> {
        self.bounces += 1;
        if self.bounces > MOST_BOUNCES {
            return Err(format!(
                "Not sent: {MOST_BOUNCES} messages have passed with no task completed and no word from the user. \
                 End your turn."
            ));
        }
        self.tell(name, text)
    }

    /// Claims a task and moves the agent to its folder. Returns what the agent must know.
    pub fn claim(&mut self, id: &str, agent: &Context) -> Result<String, String> {
        let scope = self.scope();
        let (Task { view, description, .. }, tree) = self.store.with(|graph| {
            let tree = match &graph.pending(id)?.view.worktree {
                Some(name) => Tree::of_worktree(name, self.worktrees.working_folder(name)?),
                None => self.main_tree.clone(),
            };
            Ok((graph.claim(id, &agent.name, scope)?, tree))
        })?;
        let mut lines = vec![format!("[Task {}] {}", view.id, view.subject), description];
        if let Some(name) = view.worktree {
            lines.push(format!("You now work in {}, on the branch wt/{name}. Commit there.", tree.root().display()));
        }
        agent.move_to(tree);
        if let Some(member) = self.members.get_mut(&agent.name) {
            member.reassign(Some(view.id));
            if member.plan == Plan::Needed {
                lines.push(PLAN_FIRST.into());
            }
        }
        lines.push("Call complete_task when it is done.".into());
        Ok(lines.join("\n"))
    }

    pub fn complete(&mut self, id: &str, agent: &Context) -> Result<Vec<String>, String> {
        let unblocked = self.store.with(|graph| graph.complete(id, &agent.name))?;
        match self.members.get_mut(&agent.name) {
            // A teammate stays in its worktree until its turn ends, since it may still commit there.
            Some(member) => member.reassign(None),
            None => agent.move_to(self.main_tree.clone()),
        }
        self.bounces = 0;
        Ok(unblocked)
    }

    /// Puts a teammate's unfinished task back, and says so.
    pub fn release(&mut self, name: &str) -> String {
        let Some(member) = self.members.get_mut(name) else { return String::new() };
        let Some(id) = member.task.clone() else { return String::new() };
        member.reassign(None);
        let released = self.store.with(|graph| graph.get(&id).cloned().and_then(|task| graph.release(task)));
        released.map_or_else(|why| format!(" {why}"), |_| format!(" {id} is pending again."))
    }

    /// Forgets teammates that have been stopped, and tells the lead.
    pub fn disband(&mut self) {
        let names: Vec<_> = self.members.keys().cloned().collect();
        let released: String = names.iter().map(|name| self.release(name)).collect();
        let names = names.join(", ");
        self.lead.inbox.post(Origin::Note, format!("[These teammates were stopped, and are gone: {names}.{released}]"));
        self.members.clear();
    }

    /// Gives a ready task to each teammate that is idle, has no mail and holds none.
    pub fn dispatch(&mut self) {
        let is_free =
            |member: &&Member| member.doing == Doing::Idle && member.task.is_none() && !member.is_awaiting_review();
        let mut free: Vec<_> = self.members.values().filter(is_free).map(|member| member.context.clone()).collect();
        if free.is_empty() || !self.store.exists() {
            return;
        }
        let ready = self.store.with(|graph| Ok(graph.ready_ids()));
        for id in ready.unwrap_or_default() {
            let Some(agent) = free.last().cloned() else { return };
            if self.drafts.contains(&id) || self.unclaimable.contains(&id) {
                continue;
            }
            match (self.claim(&id, &agent), self.members.get_mut(&agent.name)) {
                (Ok(assignment), Some(member)) => {
                    member.wake(&self.lead, Origin::User, assignment);
                    free.pop();
                }
                // If it is still pending, it wasn't that another process was quicker.
                (Err(why), _) if self.store.with(|graph| graph.pending(&id).map(drop)).is_ok() => {
                    self.lead.inbox.post(Origin::Background, format!("[No teammate can take {id}] {why}"));
                    self.unclaimable.insert(id);
                }
                _ => {}
            }
        }
    }

    /// A request that was answered already, or made for an earlier assignment, is no longer here to be found.
    pub fn review(&mut self, wanted: &str, review: Review, feedback: &str) -> Result<String, String> {
        let is_it = |member: &&mut Member| matches!(&member.plan, Plan::Pending { request, .. } if request == wanted);
        let Some(member) = self.members.values_mut().find(is_it) else {
            return Err(format!("No plan is waiting as {wanted}; nothing changed."));
        };
        let (plan, word, next) = match review {
            Review::Approve => (Plan::Approved, "approved", "Go ahead."),
            Review::Reject => (Plan::Needed, "rejected", "Submit another."),
        };
        member.plan = plan;
        member.wake(&self.lead, Origin::Background, format!("[Plan {wanted} {word}] {next} {feedback}"));
        Ok(format!("{}'s plan {wanted} is {word}.", member.context.name))
    }
}
