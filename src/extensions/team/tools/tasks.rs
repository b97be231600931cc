//! The tools of the task graph.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{RosterChange, bounded};
use crate::{
    agent::Context,
    extensions::team::{
        Team,
        graph::{Graph, Task},
        roster::Roster,
    },
    protocol::Stage,
    text,
};

const MOST_LISTED: usize = 200;

fn line(graph: &Graph<'_>, task: &Task) -> String {
    let view = &task.view;
    let blockers = graph.open_blockers(task);
    let details = [
        view.owner.as_ref().map(|owner| format!("; owner {owner}")),
        (!blockers.is_empty()).then(|| format!("; blocked by {}", text::list(&blockers, 10))),
        view.worktree.as_ref().map(|name| format!("; worktree {name}")),
    ];
    format!("{} [{}{}] {}", view.id, view.status, details.into_iter().flatten().collect::<String>(), view.subject)
}

#[derive(Deserialize, JsonSchema)]
pub struct CreateTask {
    subject: String,
    description: Option<String>,
}

impl RosterChange for CreateTask {
    const NAME: &'static str = "create_task";
    const DESCRIPTION: &'static str = "Add a task to the lasting graph that you share with teammates. Returns its id.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, lead: &Context) -> Result<String, String> {
        let subject = text::brief(&bounded(lead.events.mask(&self.subject), "subject")?, 300);
        let description = match self.description {
            Some(text) if !text.trim().is_empty() => bounded(lead.events.mask(&text), "description")?,
            _ => String::new(),
        };
        let scope = roster.scope();
        let task = roster.store.with(|graph| graph.create(subject, description, scope))?;
        roster.drafts.insert(task.view.id.clone());
        Ok(format!("Created {}: {}", task.view.id, task.view.subject))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct UpdateTask {
    task_id: String,
    #[serde(rename = "addBlockedBy")]
    blockers: Vec<String>,
}

impl RosterChange for UpdateTask {
    const NAME: &'static str = "update_task";
    const DESCRIPTION: &'static str = "Make a pending task wait for other tasks.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, _: &Context) -> Result<String, String> {
        roster.store.with(|graph| graph.add_blockers(&self.task_id, &self.blockers).map(|task| line(graph, &task)))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListTasks {}

impl RosterChange for ListTasks {
    const NAME: &'static str = "list_tasks";
    const DESCRIPTION: &'static str = "List the tasks, with their states, owners and blockers.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, _: &Context) -> Result<String, String> {
        roster.store.reload();
        roster.store.with(|graph| {
            let mut tasks = graph.tasks();
            tasks.sort_by_key(|task| task.view.status == Stage::Completed);
            let more =
                (tasks.len() > MOST_LISTED).then(|| format!("[{} more are left out.]", tasks.len() - MOST_LISTED));
            let lines: Vec<_> = tasks.iter().take(MOST_LISTED).map(|task| line(graph, task)).chain(more).collect();
            Ok(if lines.is_empty() { "No tasks.".into() } else { lines.join("\n") })
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct GetTask {
    task_id: String,
}

impl RosterChange for GetTask {
    const NAME: &'static str = "get_task";
    const DESCRIPTION: &'static str = "Read one task in full.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, _: &Context) -> Result<String, String> {
        roster
            .store
            .with(|graph| graph.get(&self.task_id).map(|task| format!("{}\n{}", line(graph, task), task.description)))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ClaimTask {
    task_id: String,
}

impl RosterChange for ClaimTask {
    const NAME: &'static str = "claim_task";
    const DESCRIPTION: &'static str = "Take a pending, unblocked task for yourself. You can hold one at a time.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, caller: &Context) -> Result<String, String> {
        roster.claim(&self.task_id, caller).map(|assignment| format!("Claimed.\n{assignment}"))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CompleteTask {
    task_id: String,
}

impl RosterChange for CompleteTask {
    const NAME: &'static str = "complete_task";
    const DESCRIPTION: &'static str = "Mark the task that you hold as done. Says what that unblocked.";

    fn make(self, _: &Arc<Team>, roster: &mut Roster, caller: &Context) -> Result<String, String> {
        let unblocked = roster.complete(&self.task_id, caller)?;
        roster.dispatch();
        let unblocked = if unblocked.is_empty() { "nothing".into() } else { text::list(&unblocked, 20) };
        Ok(format!("Completed {}. Unblocked: {unblocked}", self.task_id))
    }
}
