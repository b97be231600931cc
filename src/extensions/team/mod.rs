//! Many agents on one goal: sub-agents, a task graph, teammates and their worktrees.

mod graph;
mod roster;
mod subagent;
mod teammate;
mod tools;
mod worktrees;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use async_trait::async_trait;
use futures_util::future::{BoxFuture, join_all};
use roster::{Member, Review, Roster};
pub use subagent::SubAgents;
use tokio::sync::Mutex;
use worktrees::Worktrees;

use crate::{
    agent::{Context, Events, Extension, Hook, Reaction, ShownHelpers, Spawner, Stop, Stopping, ToolRegistry},
    exec::Executor,
    gate::Gate,
    permission::{Approver, Permissions},
    protocol::{Event, Origin, Outcome, PlanView, Question, Stage, TaskView},
    store::shared::Lease,
    workspace::Project,
};

pub struct Team {
    this: Weak<Self>,
    spawner: Arc<dyn Spawner>,
    permissions: Arc<Permissions>,
    events: Events,
    worktrees: Worktrees,
    roster: Arc<Mutex<Roster>>,
    /// Held while news is emitted, so that it arrives in order.
    shown: Mutex<Shown>,
}

#[derive(Default)]
struct Shown {
    members: ShownHelpers,
    tasks: HashMap<String, TaskView>,
    plans: Vec<PlanView>,
    /// Other processes whose end a thread is waiting for.
    watched: HashSet<String>,
}

impl Team {
    pub fn new(
        spawner: Arc<dyn Spawner>,
        permissions: Arc<Permissions>,
        executor: Arc<Executor>,
        lead: &Arc<Context>,
        gate: Arc<Gate>,
        project: &Project,
        session_id: String,
    ) -> Arc<Self> {
        let worktrees = Worktrees { folder: project.data("worktrees"), main_folder: lead.folder(), executor };
        let roster = Roster::new(
            lead.clone(),
            graph::TaskStore::new(project.data("tasks")),
            worktrees.clone(),
            session_id,
            gate,
        );
        let events = lead.events.clone();
        let roster = Arc::new(Mutex::new(roster));
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            spawner,
            permissions,
            events,
            worktrees,
            roster,
            shown: Mutex::default(),
        })
    }

    /// Makes one change, off the async threads since it may wait for another process, and then reports it.
    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Arc<Self>, &mut Roster) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let this = self.this.upgrade().ok_or("The session is closing.")?;
        let mut roster = self.roster.clone().lock_owned().await;
        let result =
            tokio::task::spawn_blocking(move || work(&this, &mut roster)).await.map_err(|error| error.to_string())?;
        let mut shown = self.shown.lock().await;
        let news = self.news(&mut shown, &mut *self.roster.lock().await);
        for event in news {
            self.events.emit(event);
        }
        result
    }

    /// The events that bring a front end up to the roster.
    fn news(&self, shown: &mut Shown, roster: &mut Roster) -> Vec<Event> {
        self.watch_other_processes(&mut shown.watched, roster);
        let mut news: Vec<_> = roster.store.complaints.drain(..).map(Event::notice).collect();
        for view in roster.store.known().map(|task| &task.view) {
            if shown.tasks.get(&view.id) != Some(view) {
                shown.tasks.insert(view.id.clone(), view.clone());
                news.push(Event::Task(view.clone()));
            }
        }

        let doing = roster.members.iter().map(|(name, member)| {
            (name.clone(), format!("{} {}", member.state(), member.task.as_deref().unwrap_or_default()))
        });
        news.extend(shown.members.update(doing.collect()));

        let plans: Vec<_> = roster.members.values().filter_map(Member::pending_plan).collect();
        if plans != shown.plans {
            shown.plans.clone_from(&plans);
            news.push(Event::Plans { plans });
        }
        news
    }

    /// When another process ends, its tasks are free, and idle teammates can take them.
    fn watch_other_processes(&self, watched: &mut HashSet<String>, roster: &Roster) {
        if roster.members.is_empty() {
            return;
        }
        for (folder, lease) in roster.store.other_leases() {
            if !watched.insert(lease.clone()) {
                continue;
            }
            let lease = lease.clone();
            let team = self.this.clone();
            let runtime = tokio::runtime::Handle::current();
            std::thread::spawn(move || {
                Lease::wait_for_end(&folder, &lease);
                if let Some(team) = team.upgrade() {
                    runtime.spawn(team.dispatch());
                }
            });
        }
    }

    fn dispatch(self: Arc<Self>) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let look = |_: &Arc<Self>, roster: &mut Roster| roster.store.with(|_| Ok(())).map(|()| roster.dispatch());
            if let Err(why) = self.change(look).await {
                self.events.emit(Event::notice(why));
            }
        })
    }

    async fn review_for_user(
        &self,
        request: &str,
        review: Review,
        feedback: String,
        lead: &Context,
    ) -> Result<String, String> {
        let request = request.to_owned();
        let said = self.change(move |_, roster| roster.review(&request, review, &feedback)).await?;
        lead.inbox.post(Origin::Note, format!("[The user reviewed a plan] {said}"));
        Ok(said)
    }

    async fn remove_worktree(&self, name: &str) -> Result<String, String> {
        if !self.worktrees.names().iter().any(|known| known == name) {
            return Err(format!("there is no worktree called {name}"));
        }
        let owned = name.to_owned();
        let is_used = move |graph: &mut graph::Graph<'_>| {
            let is_at_work_there =
                |task: &TaskView| task.status == Stage::InProgress && task.worktree.as_ref() == Some(&owned);
            Ok(graph.tasks().iter().any(|task| is_at_work_there(&task.view)))
        };
        if self.change(|_, roster| roster.store.with(is_used)).await? {
            return Err(format!("a task is in progress in {name}; stop its owner first"));
        }
        let changes = self.worktrees.changes(name).await;
        if !changes.trim().is_empty() {
            let why = format!("removing the worktree {name} loses these changes");
            self.permissions.asker.ask(Question::new(changes, why), Approver::PersonOrFlag).await?;
        }
        self.worktrees.remove(name).await
    }
}

#[async_trait]
impl Hook for Team {
    async fn user_prompt_submit(&self, _: &mut String) -> Result<(), String> {
        self.roster.lock().await.bounces = 0;
        Ok(())
    }

    /// The lead's turn is over, so its new tasks are ready to be claimed; and if one is, the gate must wait.
    async fn stop(&self, stopping: &mut Stopping<'_>) {
        let mut roster = self.roster.lock().await;
        roster.drafts.clear();
        let inbox = roster.lead.inbox.clone();
        let has_tasks = roster.store.exists();
        drop(roster);
        if has_tasks && let Some(this) = self.this.upgrade() {
            this.dispatch().await;
            stopping.open_work.extend(self.roster.lock().await.open_tasks());
        }
        if inbox.is_outstanding() {
            stopping.background = true;
            stopping.decision = Stop::Wait;
        }
    }

    async fn ended(&self, outcome: &mut Outcome) {
        if outcome.stops_helpers() {
            self.close().await;
        }
    }
}

#[async_trait]
impl Extension for Team {
    fn register(self: Arc<Self>, tools: &ToolRegistry, _: &mut String, _: &Arc<Context>) {
        tools::for_lead(tools, &self);
    }

    fn commands(&self) -> Vec<(String, String)> {
        let commands = [
            ("/worktrees", "list worktrees; or remove NAME"),
            ("/plan approve", "a teammate's plan: REQUEST, with any feedback"),
            ("/plan reject", "the same"),
        ];
        commands.map(|(name, about)| (name.into(), about.into())).into()
    }

    async fn command(self: Arc<Self>, name: &str, arguments: &str, lead: &Arc<Context>) -> Result<Reaction, String> {
        let words: Vec<_> = arguments.splitn(3, ' ').collect();
        let said = match (name, &words[..]) {
            ("worktrees", [""]) => self.worktrees.listing().await,
            ("worktrees", ["remove", name]) => self.remove_worktree(name).await?,
            ("plan", ["approve", request, feedback @ ..]) => {
                self.review_for_user(request, Review::Approve, feedback.concat(), lead).await?
            }
            ("plan", ["reject", request, feedback @ ..]) => {
                self.review_for_user(request, Review::Reject, feedback.concat(), lead).await?
            }
            ("plan", _) => return Err("use /plan approve|reject REQUEST [FEEDBACK]".into()),
            _ => return Err("use /worktrees, or /worktrees remove NAME".into()),
        };
        Ok(Reaction::Show(said))
    }

    async fn close(&self) {
        let lives: Vec<_> =
            self.roster.lock().await.members.values_mut().filter_map(|member| member.life.take()).collect();
        if lives.is_empty() {
            return;
        }
        for life in &lives {
            life.abort();
        }
        join_all(lives).await;
        let disband = |_: &Arc<Self>, roster: &mut Roster| {
            roster.disband();
            Ok(())
        };
        let _ = self.change(disband).await;
    }
}
