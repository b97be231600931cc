//! `create_worktree`, which runs git between two changes to the graph.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    agent::{Context, Effect, Tool, ToolResult},
    exec::Confinement,
    extensions::team::{
        Team,
        graph::{Graph, Task},
    },
};

pub struct CreateWorktree(pub Arc<Team>);

#[derive(Deserialize, JsonSchema)]
pub struct Binding {
    name: String,
    task_id: String,
}

impl Tool for CreateWorktree {
    type Input = Binding;
    const NAME: &'static str = "create_worktree";
    const DESCRIPTION: &'static str = "Give a pending task its own checkout on a new branch wt/NAME, \
        so that parallel edits don't collide. Merge the branch with git afterwards.";

    /// It makes a branch in the user's repository, so the rules for that command apply.
    fn effect(&self, Binding { name, .. }: Binding) -> Effect {
        let branch = format!("wt/{name}");
        Effect::Run(
            format!("git worktree add -b {}", shlex::try_quote(&branch).unwrap_or_default()),
            Confinement::Sandboxed,
        )
    }

    async fn run(&self, Binding { name, task_id }: Binding, _: &str, _: &Arc<Context>) -> ToolResult {
        let unbound = move |graph: &Graph<'_>| match graph.pending(&task_id)? {
            Task { view, .. } if view.worktree.is_some() => Err(format!("{task_id} has a worktree already.")),
            task => Ok(task.clone()),
        };
        let check = unbound.clone();
        self.0.change(move |_, roster| roster.store.with(|graph| check(graph))).await?;
        let path = self.0.worktrees.create(&name).await?;
        let made = format!("{}, on the branch wt/{name}", path.display());
        let bind = move |graph: &mut Graph<'_>| {
            let mut task = unbound(graph)?;
            task.view.worktree = Some(name);
            graph.save(task)
        };
        match self.0.change(|_, roster| roster.store.with(bind)).await {
            Ok(task) => Ok(format!("Whoever claims {} will work in {made}.", task.view.id).into()),
            Err(why) => Err(format!("{why} Nothing is bound; left as it is: {made}.")),
        }
    }
}
