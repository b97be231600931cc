//! Puts a session together: its services, and the tools and hooks of its lead agent.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;

use super::{
    Options, SessionError,
    builder::Parts,
    gate_host::SessionHost,
    goal_hook::GoalHook,
    guard::Guard,
    mentions::Mentions,
    meter::{EvaluatorsCalls, Metered},
    stored::Restored,
    surroundings::Surroundings,
};
use crate::{
    agent::{
        Agent, AgentSpec, AnyTool, Compaction, Context, Events, Extension, Hook, Nudge, ProgressEmitter, RepeatLimit,
        Spawner, ToolRegistry, ToolSet, TurnLimit, Window,
    },
    config::Settings,
    exec::{Executor, SandboxOptions},
    extensions::{
        hooks::{LeadScripts, Scripts},
        knowledge::{self, Instructions, NestedInstructions},
        mcp::Mcp,
        schedule::{ScheduleScope, Schedules},
        team::Team,
        workflow::{Library, Workflows},
    },
    gate::{Attribution, Gate, WorkLog},
    goal::PromptGoalEvaluator,
    model::{Models, catalog},
    permission::{Asker, Audience, Permissions},
    protocol::Event,
    store::SessionDir,
    tools::{self, BashTool, Jobs},
    workspace::Project,
};

const WORKER_PROMPT: &str = include_str!("../../assets/prompts/worker.md");

/// What all of a session's agents share.
pub struct Services {
    pub settings: Settings,
    pub models: Models,
    pub events: Events,
    pub gate: Arc<Gate>,
    pub permissions: Arc<Permissions>,
    pub bash: BashTool,
    pub compaction: Arc<Compaction>,
    pub lead: Arc<Context>,
    project: Project,
    scripts: Arc<Scripts>,
    goal_hook: Arc<GoalHook>,
    todos: Arc<knowledge::Todos>,
    schedules: ScheduleScope,
    hosts_tools: Vec<Arc<dyn AnyTool>>,
    hosts_hooks: Vec<Arc<dyn Hook>>,
    /// Read when the first agent is made.
    instructions: OnceLock<Instructions>,
    window: Arc<Window>,
}

/// What runs commands, and what rules on them. `readable` are folders of goalgate's own that tools may read.
pub fn confine(
    settings: &Settings,
    options: &Options,
    events: &Events,
    readable: Vec<PathBuf>,
) -> Result<(Arc<Executor>, Arc<Permissions>), SessionError> {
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

        let window = settings.context_window.or_else(|| Some(catalog::lookup(models.worker.id())?.window));
        Ok(Self {
            window: Arc::new(Window::new(window)),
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
        self.instructions.get_or_init(|| Instructions::read(&self.settings.folder, &self.settings.dirs.config))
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

    /// An agent with the hooks that all have, around its own.
    fn agent(
        &self,
        context: Arc<Context>,
        name: Option<String>,
        system: String,
        tools: ToolRegistry,
        own: Vec<Arc<dyn Hook>>,
    ) -> Agent {
        // Hooks that may change a call come first, so that permissions judge it as they leave it.
        let mut hooks: Vec<Arc<dyn Hook>> = vec![self.scripts.clone()];
        hooks.extend(self.hosts_hooks.iter().cloned());
        hooks.push(self.permissions.clone());
        hooks.push(Arc::new(Guard(self.gate.clone())));
        hooks.push(Arc::new(RepeatLimit::new(self.settings.repeat_limit)));
        hooks.push(Arc::new(NestedInstructions::new(self.instructions())));
        hooks.extend(own);
        // Last, so that it measures what the others have added.
        hooks.push(self.compaction.clone());
        let model = Arc::new(Metered {
            agent: name,
            model: self.models.worker.clone(),
            gate: self.gate.clone(),
            events: self.events.clone(),
        });
        Agent::new(context, model, self.window.clone(), self.events.mask(&system), tools, hooks)
    }

    fn extensions(self: &Arc<Self>, tools: &ToolRegistry) -> Vec<Arc<dyn Extension>> {
        let Self { lead, project, gate, permissions, .. } = &**self;
        let Settings { folder, dirs, file, workflows, .. } = &self.settings;
        let BashTool { executor, session, .. } = &self.bash;
        vec![
            self.todos.clone(),
            Arc::new(knowledge::Memory { folder: project.data("memory") }),
            Arc::new(Mcp::new(file.mcp_servers.clone(), executor.clone(), folder.clone(), tools.clone())),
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
            Arc::new(Workflows {
                library: Arc::new(Library::new(workflows.clone())),
                spawner: self.clone(),
                lead: lead.clone(),
                tree: project.tree().clone(),
                journals: project.data("workflows"),
                gate: gate.clone(),
                running: Mutex::default(),
            }),
            Arc::new(knowledge::Skills::find(folder, &dirs.config)),
        ]
    }

    /// The agent that the user talks to, and its extensions.
    pub fn lead_agent(self: &Arc<Self>) -> (Agent, Vec<Arc<dyn Extension>>) {
        let tools = self.base_tools();
        let mut system = self.worker_prompt();
        for notice in self.settings.notices.iter().chain(&self.instructions().complaints) {
            self.events.emit(Event::notice(notice));
        }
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

impl Spawner for Services {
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
