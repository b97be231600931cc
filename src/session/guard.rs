//! The part of a goal that applies to every agent: budgets, protected files and the commands that were run.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    path::Path,
    sync::Arc,
};

use async_trait::async_trait;

use crate::{
    agent::{Agent, Call, Effect, Hook},
    gate::Gate,
    model::ToolUse,
    protocol::{Outcome, ToolOutput},
    workspace::file_time_now,
};

pub struct Guard(pub Arc<Gate>);

impl Guard {
    /// Called before and after a command, since it may create the program that it runs, or remove it.
    /// Returns its line, if it runs in the project's own tree.
    fn note_run(&self, call: &Call<'_>) -> Option<String> {
        let Effect::Run(line, _) = call.effect() else { return None };
        call.context.tree().worktree().is_none().then(|| {
            self.0.note_run(&line);
            line
        })
    }

    /// By its name or by where that leads. A worktree's copy of a protected file is protected too.
    fn is_protected(&self, call: &Call<'_>, path: &str) -> Result<bool, String> {
        let folder = call.context.folder();
        let protects = |path: &Path| {
            self.0.protects(path.strip_prefix(&folder).unwrap_or(path)).map_err(|error| error.to_string())
        };
        Ok(protects(&call.context.resolve(path)?)? || (!path.contains("..") && protects(&folder.join(path))?))
    }
}

#[async_trait]
impl Hook for Guard {
    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        if let Some(failure) = agent.context.events.log_failure() {
            return Break(Outcome::error(failure));
        }
        if let Err(gone) = self.0.require_folder() {
            return Break(Outcome::error(gone));
        }
        self.0.spent_budget().map_or(Continue(()), |limit| Break(limit.into()))
    }

    async fn pre_tool_use(&self, call: &mut Call<'_>) -> Result<(), String> {
        if let Some(failure) = call.context.events.log_failure() {
            return Err(format!("Not run: {failure}"));
        }
        match call.effect() {
            Effect::Internal | Effect::Read(_) | Effect::Fetch(_) => return Ok(()),
            Effect::Write(path) if self.is_protected(call, &path)? => {
                call.context.report_denial(&format!("{} {path}", call.name));
                return Err(format!("Permission denied: {path} is protected, and must end as it began"));
            }
            Effect::Write(path) => {
                let path = call.context.resolve(&path)?;
                self.0.before_change(vec![path.clone()]).await;
                // A worktree is this session's own copy.
                let can_restore = call.context.tree().worktree().is_some() || self.0.can_restore(&path).await;
                call.context.work.making().aim_tool_at(&path, can_restore);
            }
            Effect::Run(line, _) => {
                let in_own_tree = self.note_run(call);
                call.running = Some(self.0.before_command(in_own_tree.as_deref()).await);
                call.context.work.making().aim_line(&line, &call.context.folder());
            }
            Effect::External => call.running = Some(self.0.before_command(None).await),
        }
        call.began = Some(file_time_now());
        Ok(())
    }

    async fn post_tool_use(&self, call: &Call<'_>, _: &mut ToolOutput) {
        self.note_run(call);
        if let Some(began) = call.began {
            call.context.work.making().calls.add(began);
        }
        if let Effect::Write(path) = call.effect()
            && let Ok(path) = call.context.resolve(&path)
        {
            self.0.after_write(&path);
        }
    }

    async fn answered(&self, _: &ToolUse, _: &ToolOutput) {
        self.0.after_commands().await;
    }
}
