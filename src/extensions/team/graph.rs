//! The task graph: a file a task, changed only under one lock, so that a claim is atomic across processes.

use std::{
    collections::{BTreeMap, HashSet},
    fs, io, iter,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    protocol::{Stage, TaskView},
    store::shared::{self, Lease},
    text,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    #[serde(flatten)]
    pub view: TaskView,
    #[serde(default)]
    pub description: String,
    /// The process that the owner lives in.
    #[serde(default)]
    pub lease: Option<String>,
    /// The work that it was made, or last claimed, for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
}

/// A session, and its active goal if it has one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub session: String,
    pub goal: Option<String>,
}

impl Task {
    /// Whether it is part of the work in hand. One that the session made before it had a goal is.
    pub fn is_in(&self, now: &Scope) -> bool {
        self.scope
            .as_ref()
            .is_some_and(|own| own.session == now.session && (own.goal.is_none() || own.goal == now.goal))
    }
}

/// The graph, as it stands while the lock is held.
pub struct Graph<'a> {
    folder: &'a Path,
    lock: &'a fs::File,
    lease: &'a str,
    cache: &'a mut Cache,
}

#[derive(Default)]
struct Cache {
    tasks: BTreeMap<String, Task>,
    /// Every write puts a new number in the lock file, so an unchanged one means that nothing need be read.
    generation: Option<[u8; 8]>,
}

pub struct TaskStore {
    folder: PathBuf,
    lease: Option<Lease>,
    cache: Cache,
    /// Files that were set aside, which the user has yet to be told of.
    pub complaints: Vec<String>,
}

impl TaskStore {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, lease: None, cache: Cache::default(), complaints: Vec::new() }
    }

    pub fn exists(&self) -> bool {
        self.lease.is_some() || self.folder.exists()
    }

    /// Has the next lock read every file again, in case one was edited by hand.
    pub fn reload(&mut self) {
        self.cache.generation = None;
    }

    /// As of the last lock.
    pub fn known(&self) -> impl Iterator<Item = &Task> {
        self.cache.tasks.values()
    }

    /// The other processes that hold tasks, and a way to wait for each one's end.
    pub fn other_leases(&self) -> impl Iterator<Item = (PathBuf, &String)> {
        let own = self.lease.as_ref().map(|lease| &lease.id);
        let others = self.known().filter_map(|task| task.lease.as_ref()).filter(move |id| own != Some(id));
        others.map(|id| (self.folder.clone(), id))
    }

    pub fn with<T>(&mut self, work: impl FnOnce(&mut Graph<'_>) -> Result<T, String>) -> Result<T, String> {
        let failed = |error: io::Error| format!("The task graph can't be read: {error}");
        let lock = shared::lock(&self.folder).map_err(failed)?;
        let mut generation = [0; 8];
        let _ = lock.read_exact_at(&mut generation, 0);
        if self.cache.generation != Some(generation) {
            self.cache = Cache { tasks: self.load().map_err(failed)?, generation: Some(generation) };
        }
        let lease = match &self.lease {
            Some(lease) => lease,
            None => self.lease.insert(Lease::take(&self.folder).map_err(failed)?),
        };
        let mut graph = Graph { folder: &self.folder, lock: &lock, lease: &lease.id, cache: &mut self.cache };
        graph.release_the_dead()?;
        work(&mut graph)
    }

    fn load(&mut self) -> io::Result<BTreeMap<String, Task>> {
        let mut tasks = BTreeMap::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json")
                && let Some(task) = shared::read::<Task>(&path, &mut self.complaints)?
            {
                tasks.insert(task.view.id.clone(), task);
            }
        }
        Ok(tasks)
    }
}

impl Graph<'_> {
    /// Oldest first.
    pub fn tasks(&self) -> Vec<&Task> {
        let mut tasks: Vec<_> = self.cache.tasks.values().collect();
        tasks.sort_by_key(|task| task.view.order);
        tasks
    }

    pub fn get(&self, id: &str) -> Result<&Task, String> {
        self.cache.tasks.get(id).ok_or_else(|| format!("There is no task {id}."))
    }

    pub fn save(&mut self, task: Task) -> Result<Task, String> {
        // The number goes first, so that a crash in between costs only a needless reload.
        let generation = fastrand::u64(..).to_le_bytes();
        let path = self.folder.join(format!("{}.json", text::plain_name(&task.view.id)?));
        let saved = self.lock.write_all_at(&generation, 0).and_then(|()| shared::write(&path, &task));
        saved.map_err(|error| format!("Can't save {}: {error}", path.display()))?;
        self.cache.generation = Some(generation);
        self.cache.tasks.insert(task.view.id.clone(), task.clone());
        Ok(task)
    }

    pub fn create(&mut self, subject: String, description: String, scope: Scope) -> Result<Task, String> {
        let mut ids = iter::repeat_with(|| format!("task_{:08x}", fastrand::u32(..)));
        let id = ids.find(|id| !self.cache.tasks.contains_key(id)).unwrap_or_default();
        let order = self.cache.tasks.values().map(|task| task.view.order + 1).max().unwrap_or(0);
        self.save(Task {
            view: TaskView { id, order, subject, ..TaskView::default() },
            description,
            lease: None,
            scope: Some(scope),
        })
    }

    /// All of the edges, or none.
    pub fn add_blockers(&mut self, id: &str, blockers: &[String]) -> Result<Task, String> {
        let mut task = self.pending(id)?.clone();
        for blocker in blockers {
            if self.waits_for(self.get(blocker)?, id) {
                return Err(format!("Nothing changed: {id} blocked by {blocker} would make a cycle."));
            }
            if !task.view.blocked_by.contains(blocker) {
                task.view.blocked_by.push(blocker.clone());
            }
        }
        self.save(task)
    }

    /// Whether `task` is `other`, or is blocked by it through any chain.
    fn waits_for(&self, task: &Task, other: &str) -> bool {
        let mut to_visit = vec![task];
        let mut seen = HashSet::new();
        while let Some(next) = to_visit.pop() {
            if next.view.id == other {
                return true;
            }
            let unseen = next.view.blocked_by.iter().filter(|id| seen.insert(*id));
            to_visit.extend(unseen.filter_map(|id| self.cache.tasks.get(id)));
        }
        false
    }

    pub fn pending(&self, id: &str) -> Result<&Task, String> {
        let task = self.get(id)?;
        if task.view.status == Stage::Pending {
            return Ok(task);
        }
        let owner = task.view.owner.as_ref().map_or(String::new(), |owner| format!(", by {owner}"));
        Err(format!("{id} is not pending: it is {}{owner}.", task.view.status))
    }

    /// A blocker whose file is lost counts as open, since nobody knows that it was done.
    pub fn open_blockers<'t>(&self, task: &'t Task) -> Vec<&'t String> {
        let is_done = |id| self.get(id).is_ok_and(|blocker| blocker.view.status == Stage::Completed);
        task.view.blocked_by.iter().filter(|id| !is_done(id)).collect()
    }

    /// Oldest first.
    pub fn ready_ids(&self) -> Vec<String> {
        self.tasks().into_iter().filter(|task| self.is_ready(task)).map(|task| task.view.id.clone()).collect()
    }

    fn is_ready(&self, task: &Task) -> bool {
        task.view.status == Stage::Pending && self.open_blockers(task).is_empty()
    }

    pub fn held_by(&self, agent: &str) -> Option<&Task> {
        let mut ours = self.cache.tasks.values().filter(|task| task.lease.as_deref() == Some(self.lease));
        ours.find(|task| task.view.owner.as_deref() == Some(agent))
    }

    pub fn claim(&mut self, id: &str, agent: &str, scope: Scope) -> Result<Task, String> {
        let mut task = self.pending(id)?.clone();
        if let Some(held) = self.held_by(agent) {
            return Err(format!("{agent} holds {} already, and must complete it first.", held.view.id));
        }
        if !self.is_ready(&task) {
            return Err(format!("{id} is blocked by {}.", text::list(&self.open_blockers(&task), 20)));
        }
        task.view.status = Stage::InProgress;
        task.view.owner = Some(agent.into());
        task.lease = Some(self.lease.into());
        task.scope = Some(scope);
        self.save(task)
    }

    /// Returns what that unblocked.
    pub fn complete(&mut self, id: &str, agent: &str) -> Result<Vec<String>, String> {
        self.get(id)?;
        let Some(mut task) = self.held_by(agent).filter(|held| held.view.id == id).cloned() else {
            return Err(format!("Only the owner of {id} can complete it, and that is not you."));
        };
        task.view.status = Stage::Completed;
        task.lease = None;
        self.save(task)?;
        let was_blocked = |task: &Task| task.view.blocked_by.iter().any(|blocker| blocker == id);
        let freed = self.tasks().into_iter().filter(|task| was_blocked(task) && self.is_ready(task));
        Ok(freed.map(|task| format!("{} ({})", task.view.id, task.view.subject)).collect())
    }

    pub fn release(&mut self, mut task: Task) -> Result<Task, String> {
        task.view.status = Stage::Pending;
        task.view.owner = None;
        task.lease = None;
        self.save(task)
    }

    fn release_the_dead(&mut self) -> Result<(), String> {
        let is_orphan = |task: &&Task| {
            task.view.status == Stage::InProgress
                && task.lease.as_ref().is_none_or(|lease| lease != self.lease && !Lease::is_held(self.folder, lease))
        };
        let orphans: Vec<_> = self.cache.tasks.values().filter(is_orphan).cloned().collect();
        for task in orphans {
            self.release(task)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(16))]
        #[test]
        fn whatever_edges_are_taken_each_task_is_done_once_and_in_order(
            edges in prop::collection::vec((0usize..6, 0usize..6), 0..14),
            turns in prop::collection::vec((0usize..2, prop::bool::weighted(0.2)), 40),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let mut stores = [(); 2].map(|()| TaskStore::new(folder.path().into()));
            let create = |graph: &mut Graph<'_>| graph.create("task".into(), String::new(), Scope::default());
            let ids = [(); 6].map(|()| stores[0].with(create).unwrap().view.id);
            for (task, blocker) in edges {
                // One that would make a cycle is refused.
                let _ = stores[1].with(|graph| graph.add_blockers(&ids[task], &ids[blocker..=blocker]));
            }
            let mut done = Vec::new();
            let last_turns = [(0, true), (1, true)].into_iter().chain([(0, false); 12]);
            for (process, dies) in turns.into_iter().chain(last_turns) {
                if dies {
                    stores[process] = TaskStore::new(folder.path().into());
                    continue;
                }
                stores[process].with(|graph| {
                    if let Some(task) = graph.held_by("ada").cloned() {
                        assert!(task.view.blocked_by.iter().all(|blocker| done.contains(blocker)));
                        assert!(!done.contains(&task.view.id));
                        graph.complete(&task.view.id, "ada")?;
                        done.push(task.view.id);
                    } else {
                        ids.iter().find(|id| graph.claim(id, "ada", Scope::default()).is_ok());
                    }
                    Ok(())
                }).unwrap();
            }
            prop_assert_eq!(done.len(), 6);
        }
    }
}
