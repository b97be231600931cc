//! Puts a session together: its services, and the tools and hooks of its lead agent.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use super::{
    Options, SessionError,
    builder::Parts,
    controls::{Controls, WorkerModel},
    gate_host::SessionHost,
    goal_hook::GoalHook,
    guard::Guard,
    mentions::Mentions,
    meter::{EvaluatorsCalls, Metered},
    plan::{Planning, ReadOnlyWhilePlanning},
    stored::Restored,
    surroundings::Surroundings,
};
#[cfg(feature = "mcp")]
use crate::extensions::mcp::Mcp;
#[cfg(feature = "workflows")]
use crate::extensions::workflow::{Library, Workflows};
use crate::{
    acp::SavedAgent,
    agent::{
        self, Agent, AgentSpec, AnyTool, Compaction, Context, Events, Extension, Hook, Nudge, ProgressEmitter,
        RepeatLimit, Spawner, ToolRegistry, ToolSet, TurnLimit,
    },
    config::Settings,
    exec::{Executor, SandboxOptions},
    extensions::{
        hooks::{LeadScripts, Scripts},
        knowledge::{self, Instructions, NestedInstructions},
        schedule::{ScheduleScope, Schedules},
        team::{SubAgents, Team},
    },
    gate::{Attribution, Gate, WorkLog},
    goal::PromptGoalEvaluator,
    model::{Model, Models, ToolUse},
    permission::{Asker, Audience, Permissions},
    protocol::{Event, ToolOutput},
    store::SessionDir,
    tools::{self, BashTool, Jobs},
    workspace::Project,
};

const WORKER_PROMPT: &str = include_str!("../../assets/prompts/worker.md");

/// What all of a session's agents share.
pub struct Services {
    pub settings: Settings,
    /// As the session began. `worker` is the worker's as it is now.
    pub models: Models,
    pub worker: Mutex<WorkerModel>,
    pub events: Events,
    pub gate: Arc<Gate>,
    pub permissions: Arc<Permissions>,
    pub bash: BashTool,
    pub compaction: Arc<Compaction>,
    pub lead: Arc<Context>,
    project: Project,
    scripts: Arc<Scripts>,
    pub(super) goal_hook: Arc<GoalHook>,
    pub(super) todos: Arc<knowledge::Todos>,
    schedules: ScheduleScope,
    hosts_tools: Vec<Arc<dyn AnyTool>>,
    pub(super) hosts_hooks: Vec<Arc<dyn Hook>>,
    /// Read when the first agent is made.
    instructions: OnceLock<Instructions>,
    planning: Arc<Planning>,
}

/// What runs commands, and what rules on them. `readable` are folders of goalgate's own that tools may read.
pub fn confine(
    settings: &Settings,
    options: &Options,
    events: &Events,
    readable: Vec<PathBuf>,
) -> Result<(Arc<Executor>, Arc<Permissions>), SessionError> {
    settings.find_agent()?;
    let sandbox = SandboxOptions {
        off: !options.sandbox,
        offline: options.offline,
        writable: options.allow_write.clone(),
        readable: options.allow_read.clone(),
    };
    let executor = Executor::new(settings, sandbox)?;
    let audience = Audience { attended: options.attended, says_yes: options.yes, patience: options.ask_timeout };
    let permissions = Permissions::new(settings, Asker::new(events.clone(), audience), &executor.sandbox, readable);
    Ok((Arc::new(executor), Arc::new(permissions.map_err(SessionError::Rule)?)))
}

impl Services {
    pub fn new(parts: Parts, session: SessionDir, restored: Restored, events: Events) -> Result<Self, SessionError> {
        let Parts { settings, models, options, tools, hooks } = parts;
        let project = Project::of(&settings);
        let readable = vec![session.outputs(), project.data("worktrees")];
        let (executor, permissions) = confine(&settings, &options, &events, readable)?;

        let work = WorkLog::default();
        let lead = Context::new("lead", project.tree().clone(), events.clone(), work.clone(), true);
        let evaluators_gate = Arc::new(OnceLock::new());
        let calls = EvaluatorsCalls { progress: ProgressEmitter::quiet(&events), gate: evaluators_gate.clone() };
        let evaluator = PromptGoalEvaluator::new(models.evaluator.clone()).observed_by(calls);
        let gate = Gate::builder(&settings, evaluator)
            .host(Arc::new(SessionHost { lead: lead.clone(), permissions: permissions.clone() }))
            .attribution(Attribution::Tracked)
            .executor(executor.clone())
            .in_session(work, session.goals())
            .restore(restored.gate);
        let gate = Arc::new(gate.build()?);
        evaluators_gate.get_or_init(|| Arc::downgrade(&gate));
        permissions.asker.set_has_goal(gate.active().is_some());

        Ok(Self {
            worker: WorkerModel::new(models.worker.clone(), &settings).into(),
            planning: Arc::new(Planning::new(gate.clone(), events.clone(), executor.sandbox_state())),
            scripts: Arc::new(Scripts {
                groups: settings.file.hooks.clone(),
                executor: executor.clone(),
                permissions: permissions.clone(),
                events: events.clone(),
                session: session.clone(),
                project: settings.folder.clone(),
                halted: Mutex::default(),
                broken_guard: OnceLock::new(),
            }),
            goal_hook: Arc::new(GoalHook {
                gate: gate.clone(),
                events: events.clone(),
                briefed: restored.briefed.into(),
            }),
            todos: Arc::new(knowledge::Todos::new(restored.todos)),
            bash: BashTool { executor, jobs: Jobs::default(), session: session.clone() },
            instructions: OnceLock::new(),
            schedules: if options.takes_up_schedules { ScheduleScope::All } else { ScheduleScope::Own(Vec::new()) },
            compaction: Arc::new(Compaction { session }),
            hosts_tools: tools,
            hosts_hooks: hooks,
            settings,
            models,
            events,
            gate,
            permissions,
            lead,
            project,
        })
    }

    fn base_tools(&self) -> ToolRegistry {
        let permissions = self.permissions.clone();
        let hidden: tools::Hidden = Arc::new(move |path, folder| permissions.hides(path, folder));
        tools::base(&self.bash, &hidden)
    }

    fn instructions(&self) -> &Instructions {
        self.instructions.get_or_init(|| Instructions::read(&self.settings))
    }

    /// The system prompt of an agent with tools.
    fn worker_prompt(&self) -> String {
        let folder = self.settings.folder.display();
        let withheld = self.bash.executor.withheld_in_words().map_or(String::new(), |words| format!("\n{words}"));
        format!(
            "{WORKER_PROMPT}\nProject folder: {folder} ({}){withheld}{}",
            std::env::consts::OS,
            self.instructions().text
        )
    }

    /// The hooks that rule on a call. Those that may change it come first, so that the rest judge it as they leave it.
    fn guards(&self) -> Vec<Arc<dyn Hook>> {
        let mut hooks: Vec<Arc<dyn Hook>> = vec![self.scripts.clone()];
        hooks.extend(self.hosts_hooks.iter().cloned());
        hooks.push(Arc::new(ReadOnlyWhilePlanning(self.planning.clone())));
        hooks.push(self.permissions.clone());
        hooks.push(Arc::new(Guard(self.gate.clone())));
        hooks
    }

    /// `agent` is `None` for the lead.
    pub fn metered(&self, agent: Option<String>, model: Arc<dyn Model>) -> Arc<dyn Model> {
        Arc::new(Metered { agent, model, gate: self.gate.clone(), events: self.events.clone() })
    }

    /// An agent with the hooks that all have, around its own.
    fn agent(
        &self,
        context: Arc<Context>,
        name: Option<String>,
        system: String,
        tools: ToolRegistry,
        own: Vec<Arc<dyn Hook>>,
    ) -> Agent {
        let mut hooks = self.guards();
        hooks.push(Arc::new(RepeatLimit::new(self.settings.repeat_limit)));
        hooks.push(Arc::new(NestedInstructions::new(self.instructions())));
        hooks.extend(own);
        // Last, so that it measures what the others have added.
        hooks.push(self.compaction.clone());
        let WorkerModel { model, window, .. } = self.worker.lock().clone();
        Agent::new(context, self.metered(name, model), window, self.events.mask(&system), tools, hooks)
    }

    /// Where two have a command of the same name, the first one's counts.
    fn extensions(self: &Arc<Self>, tools: &ToolRegistry) -> Vec<Arc<dyn Extension>> {
        let Self { lead, project, gate, permissions, .. } = &**self;
        let Settings { file, workflows, .. } = &self.settings;
        let BashTool { executor, session, .. } = &self.bash;
        vec![
            self.todos.clone(),
            Arc::new(knowledge::Memory { folder: project.data("memory") }),
            #[cfg(feature = "mcp")]
            Arc::new(Mcp::new(file.mcp_servers.clone(), executor.clone(), tools.clone())),
            Team::new(
                self.clone(),
                permissions.clone(),
                executor.clone(),
                lead,
                gate.clone(),
                project,
                session.id.clone(),
            ),
            Arc::new(Schedules::new(project.data("schedules"), lead, self.schedules.clone())),
            #[cfg(feature = "workflows")]
            Arc::new(Workflows {
                library: Arc::new(Library::new(workflows.clone())),
                spawner: self.clone(),
                lead: lead.clone(),
                tree: project.tree().clone(),
                journals: project.data("workflows"),
                gate: gate.clone(),
                running: Mutex::default(),
            }),
            Arc::new(SubAgents::new(self.clone(), &self.settings)),
            Arc::new(knowledge::Skills::new(&self.settings, self.clone())),
            Arc::new(Controls::new(self.clone())),
            self.planning.clone(),
        ]
    }

    /// The agent that the user talks to, and its extensions.
    pub fn lead_agent(self: &Arc<Self>) -> (Agent, Vec<Arc<dyn Extension>>) {
        let tell = |notices: &[String]| notices.iter().for_each(|notice| self.events.emit(Event::notice(notice)));
        tell(&self.settings.notices);
        tell(&self.permissions.complaints);
        if let Some(command) = self.settings.agent.clone() {
            return self.driven_lead(command);
        }
        SavedAgent::forget(&self.bash.session);
        tell(&self.instructions().complaints);
        let tools = self.base_tools();
        let mut system = self.worker_prompt();
        tools.add(tools::Compact);
        let extensions = self.extensions(&tools);
        let mut hooks: Vec<Arc<dyn Hook>> = Vec::new();
        if let Some(most) = self.settings.max_turns {
            hooks.push(Arc::new(TurnLimit::new(most, "global max_turns reached")));
        }
        for extension in &extensions {
            extension.clone().register(&tools, &mut system, &self.lead);
            hooks.push(extension.clone());
        }
        for tool in &self.hosts_tools {
            let name = tool.spec().name;
            match tools.find(&name) {
                Some(_) => self.events.emit(Event::notice(format!("The tool {name} is skipped: its name is taken."))),
                None => {
                    tools.offer(tool.clone());
                }
            }
        }
        if !self.scripts.groups.is_empty() {
            self.scripts.check_matchers(&tools.names());
        }
        let gate = self.gate.clone();
        hooks.push(Arc::new(Nudge::new(move || gate.active().is_some())));
        // The gate has the last word on stopping.
        hooks.push(Arc::new(LeadScripts::new(self.scripts.clone())));
        hooks.push(self.goal_hook.clone());
        hooks.push(Arc::new(Mentions::new(self.permissions.clone())));
        hooks.push(Arc::new(Surroundings::new(self.settings.folder.clone(), self.bash.executor.clone())));
        let commands = extensions.iter().flat_map(|extension| extension.commands()).collect();
        self.events.emit(Event::Commands { commands });
        (self.agent(self.lead.clone(), None, system, tools, hooks), extensions)
    }
}

#[async_trait]
impl Spawner for Services {
    async fn run_as(&self, context: &Arc<Context>, line: &str) -> ToolOutput {
        let call = ToolUse::new(format!("skill_{:08x}", fastrand::u32(..)), "bash", json!({"command": line}));
        agent::answer(&call, &self.base_tools(), &self.guards(), context).await.1
    }

    fn spawn(&self, AgentSpec { name, tree, role, tools, may_ask, hooks }: AgentSpec) -> Agent {
        let tools = match tools {
            ToolSet::BaseTools => Some(self.base_tools()),
            ToolSet::Only(names) => Some(self.base_tools().only(&names)),
            ToolSet::None => None,
        };
        let system = if tools.is_some() { format!("{}\n\n{role}", self.worker_prompt()) } else { role };
        let context = Context::new(&name, tree, self.events.for_agent(&name), self.lead.work.clone(), may_ask);
        self.agent(context, Some(name), system, tools.unwrap_or_default(), hooks)
    }
}
