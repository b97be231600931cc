//! Git worktrees in the data folder, bound to tasks. Only the user removes one.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use crate::{
    disk,
    exec::Executor,
    text,
    workspace::{self, git},
};

const GIT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Worktrees {
    pub folder: PathBuf,
    pub main_folder: PathBuf,
    pub executor: Arc<Executor>,
}

impl Worktrees {
    fn path(&self, name: &str) -> Result<PathBuf, String> {
        let path = self.folder.join(text::plain_name(name)?);
        workspace::resolve(&self.main_folder, &path).map_err(|error| error.to_string())
    }

    /// Where a task's owner works. A broken binding is an error, never the main folder.
    pub fn working_folder(&self, name: &str) -> Result<PathBuf, String> {
        let path = self.path(name)?;
        self.our_folder_in(&path)
            .ok_or_else(|| format!("The task's worktree {name} is missing or broken at {}.", path.display()))
    }

    /// The folder that is to this worktree what the main folder is to its repository.
    fn our_folder_in(&self, worktree: &Path) -> Option<PathBuf> {
        let is_ours = git::common_directory(worktree) == git::common_directory(&self.main_folder);
        if !is_ours || git::top(worktree) != Some(worktree) {
            return None;
        }
        let inside = self.main_folder.strip_prefix(git::top(&self.main_folder)?).ok()?;
        worktree.join(inside).canonicalize().ok().filter(|folder| folder.starts_with(worktree))
    }

    async fn git(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = git::command(&self.main_folder);
        command.args(arguments);
        let output = disk::blocking(move || git::output(&mut command)).await.map_err(|error| error.to_string())?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }

    /// For git commands that run the repository's filters, which the worker can edit.
    async fn sandboxed(&self, name: &str, line: &str) -> Result<String, String> {
        match self.executor.run(line, &self.path(name)?, GIT_TIMEOUT).await.map_err(|error| error.to_string())? {
            (0, output) => Ok(output),
            (_, output) => Err(output),
        }
    }

    pub async fn create(&self, name: &str) -> Result<PathBuf, String> {
        let path = self.path(name)?;
        let branch = format!("wt/{name}");
        let shown = path.to_string_lossy();
        if let Err(why) = self.git(&["rev-parse", "--verify", "HEAD"]).await {
            return Err(format!("A worktree needs a repository with a commit. {why}"));
        }
        let has_branch = async || self.git(&["rev-parse", "--verify", &format!("refs/heads/{branch}")]).await.is_ok();
        let registered = self.git(&["worktree", "list", "--porcelain"]).await?;
        let is_registered = registered.lines().any(|line| line.strip_prefix("worktree ") == Some(&shown));
        if path.exists() || is_registered || has_branch().await {
            return Err(format!("The name {name} is taken: {shown} or the branch {branch} exists already."));
        }
        let made = async {
            disk::create_private_dir(&self.folder).map_err(|error| error.to_string())?;
            self.git(&["worktree", "add", "--no-checkout", "-b", &branch, &shown, "HEAD"]).await?;
            self.sandboxed(name, "git read-tree -u --reset --no-recurse-submodules HEAD").await
        };
        let Err(why) = made.await else { return Ok(path) };
        let mut left = Vec::new();
        if has_branch().await {
            left.push(format!("the branch {branch}"));
        }
        if path.exists() {
            left.push(shown.into_owned());
        }
        Err(format!("The worktree failed, and nothing is bound. {why}\nLeft as they are: [{}]", left.join(", ")))
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> =
            disk::entries(&self.folder).filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    pub async fn listing(&self) -> String {
        let mut lines = Vec::new();
        for name in self.names() {
            let changes = text::count(self.changes(&name).await.lines().count(), "uncommitted change");
            lines.push(format!("{name}: branch wt/{name}, {changes}, in {}", self.folder.join(&name).display()));
        }
        if lines.is_empty() { "No worktrees".into() } else { lines.join("\n") }
    }

    /// What removing it would lose; empty if nothing.
    pub async fn changes(&self, name: &str) -> String {
        let status = self.sandboxed(name, "git status --short --ignored --untracked-files=normal").await;
        status.unwrap_or_else(|why| format!("Its state is unknown: {why}"))
    }

    /// The branch stays, and with it every commit.
    pub async fn remove(&self, name: &str) -> Result<String, String> {
        self.git(&["worktree", "remove", "--force", &self.path(name)?.to_string_lossy()]).await?;
        Ok(format!("Removed the worktree {name}. Its branch wt/{name} stays."))
    }
}
