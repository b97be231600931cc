//! Puts a session together: its services, and the tools and hooks of its lead agent.

use std::sync::{Arc, OnceLock};

use super::{
    Options, SessionError,
    gate::{Gate, Guard},
    meter::Metered,
};
use crate::{
    agent::{
        Agent, AgentSpec, Compaction, Context, Events, Extension, Hook, ProgressEmitter, RepeatLimit, Spawner,
        ToolRegistry, ToolSet, TurnLimit, Window,
    },
    config::Settings,
    exec::{Executor, SandboxOptions},
    extensions::{
        hooks::{LeadScripts, Scripts},
        knowledge::{self, Instructions},
        mcp::Mcp,
        schedule::{ScheduleScope, Schedules},
        team::Team,
        workflow::{GoalDiff, Library, Workflows},
    },
    goal::{GoalController, PromptGoalEvaluator, Spender},
    model::{Models, catalog},
    permission::{Asker, Audience, Permissions},
    protocol::Event,
    store::SessionDir,
    tools::{self, BashTool, Jobs},
};

const WORKER_PROMPT: &str = include_str!("../../assets/prompts/worker.md");

/// What all of a session's agents share.
pub struct Services {
    pub settings: Settings,
    pub events: Events,
    pub gate: Arc<Gate>,
    pub permissions: Arc<Permissions>,
    pub commands: BashTool,
    pub compaction: Arc<Compaction>,
    scripts: Arc<Scripts>,
    schedules: ScheduleScope,
    /// Read when the first agent is made.
    instructions: OnceLock<Instructions>,
    worker: Metered,
    window: Arc<Window>,
}

impl Services {
    pub fn new(
        settings: Settings,
        models: Models,
        options: &Options,
        session: SessionDir,
        events: Events,
    ) -> Result<Self, SessionError> {
        let sandbox =
            SandboxOptions { off: !options.sandbox, offline: options.offline, writable: options.allow_write.clone() };
        let executor = Arc::new(Executor::new(&settings, sandbox)?);
        let readable = vec![session.outputs(), settings.dirs.project(&settings.folder).join("worktrees")];
        let asker = Asker::new(
            events.clone(),
            Audience { attended: options.attended, says_yes: options.yes, patience: options.ask_timeout },
        );
        let permissions =
            Arc::new(Permissions::new(&settings, asker, &executor.sandbox, readable).map_err(SessionError::Rule)?);
        let commands = BashTool {
            executor,
            jobs: Jobs::default(),
            session: session.clone(),
            main_folder: settings.folder.clone(),
        };

        let prices = catalog::Prices(settings.file.prices.clone());
        let metered = |model, spender, controller| Metered {
            agent: None,
            model,
            spender,
            controller,
            prices: prices.clone(),
            events: events.clone(),
        };
        let controller = Arc::new_cyclic(|controller| {
            let evaluator =
                PromptGoalEvaluator::new(Arc::new(metered(models.evaluator, Spender::Evaluator, controller.clone())));
            GoalController::new(evaluator.observed_by(ProgressEmitter::quiet(&events)), settings.block_cap)
        });
        let window = settings.context_window.or_else(|| Some(catalog::lookup(models.worker.id())?.window));
        Ok(Self {
            worker: metered(models.worker, Spender::Worker, Arc::downgrade(&controller)),
            window: Arc::new(Window::new(window)),
            gate: Arc::new(Gate::new(controller, events.clone(), permissions.clone(), commands.clone(), &settings)),
            scripts: Arc::new(Scripts {
                groups: settings.file.hooks.clone(),
                executor: commands.executor.clone(),
                permissions: permissions.clone(),
                events: events.clone(),
                session: session.clone(),
                project: settings.folder.clone(),
                halted: Default::default(),
            }),
            instructions: OnceLock::new(),
            schedules: if options.takes_up_schedules { ScheduleScope::All } else { ScheduleScope::Own(Vec::new()) },
            compaction: Arc::new(Compaction { session }),
            settings,
            events,
            permissions,
            commands,
        })
    }

    fn base_tools(&self) -> ToolRegistry {
        let permissions = self.permissions.clone();
        let hidden: tools::Hidden = Arc::new(move |path, folder| permissions.hides(path, folder));
        tools::base(&self.commands, &hidden)
    }

    fn instructions(&self) -> &Instructions {
        self.instructions.get_or_init(|| Instructions::read(&self.settings.folder, &self.settings.dirs.config))
    }

    /// The system prompt of an agent with tools.
    fn worker_prompt(&self) -> String {
        let folder = self.settings.folder.display();
        format!("{WORKER_PROMPT}\nProject folder: {folder} ({}){}", std::env::consts::OS, self.instructions().text)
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
        // The user's scripts come first, so that permissions judge the call as they leave it.
        let mut hooks: Vec<Arc<dyn Hook>> =
            vec![self.scripts.clone(), self.permissions.clone(), Arc::new(Guard(self.gate.clone()))];
        hooks.push(Arc::new(RepeatLimit::new(self.settings.repeat_limit)));
        hooks.extend(own);
        // Last, so that it measures what the others have added.
        hooks.push(self.compaction.clone());
        let model = Arc::new(Metered { agent: name, ..self.worker.clone() });
        Agent::new(context, model, self.window.clone(), self.events.mask(&system), tools, hooks)
    }

    fn extensions(self: &Arc<Self>, lead: &Arc<Context>, tools: &ToolRegistry) -> Vec<Arc<dyn Extension>> {
        let Settings { folder, dirs, file, workflows, .. } = &self.settings;
        let data = dirs.project(folder);
        let executor = &self.commands.executor;
        let gate = self.gate.clone();
        let diff: GoalDiff = Box::new(move || {
            let gate = gate.clone();
            Box::pin(async move { gate.patch(None).await.map_err(|outcome| outcome.reason) })
        });
        let library = Arc::new(Library::new(workflows.clone()));
        let journals = data.join("workflows");
        vec![
            Arc::new(knowledge::Todos::new(self.events.clone())),
            Arc::new(knowledge::Memory { folder: data.join("memory") }),
            Arc::new(Mcp::new(file.mcp_servers.clone(), executor.clone(), folder.clone(), tools.clone())),
            Team::new(self.clone(), self.permissions.clone(), executor.clone(), lead, &data),
            Arc::new(Schedules::new(data.join("schedules"), lead, self.schedules.clone())),
            Arc::new(Workflows {
                library,
                spawner: self.clone(),
                lead: lead.clone(),
                folder: folder.clone(),
                journals,
                diff,
                running: Default::default(),
            }),
            Arc::new(knowledge::Skills::find(folder, &dirs.config)),
        ]
    }

    pub async fn lead(self: &Arc<Self>, context: Arc<Context>) -> (Agent, Vec<Arc<dyn Extension>>) {
        let tools = self.base_tools();
        let mut system = self.worker_prompt();
        for notice in self.settings.notices.iter().chain(&self.instructions().complaints) {
            self.events.emit(Event::notice(notice)).await;
        }
        tools.add(tools::Compact);
        let extensions = self.extensions(&context, &tools);
        let mut hooks: Vec<Arc<dyn Hook>> = Vec::new();
        if let Some(most) = self.settings.max_turns {
            hooks.push(Arc::new(TurnLimit::new(most, "global max_turns reached")));
        }
        for extension in &extensions {
            extension.clone().register(&tools, &mut system, &context).await;
            hooks.push(extension.clone());
        }
        // The gate has the last word on stopping.
        hooks.push(Arc::new(LeadScripts::new(self.scripts.clone())));
        hooks.push(self.gate.clone());
        let commands = extensions.iter().flat_map(|extension| extension.commands()).collect();
        self.events.emit(Event::Commands { commands }).await;
        (self.agent(context, None, system, tools, hooks), extensions)
    }
}

impl Spawner for Services {
    fn spawn(&self, AgentSpec { name, folder, role, tools, may_ask, hooks }: AgentSpec) -> Agent {
        let tools = match tools {
            ToolSet::BaseTools => Some(self.base_tools()),
            ToolSet::Only(names) => Some(self.base_tools().only(&names)),
            ToolSet::None => None,
        };
        let system = if tools.is_some() { format!("{}\n\n{role}", self.worker_prompt()) } else { role };
        let context = Context::new(&name, folder, self.events.for_agent(&name), may_ask);
        self.agent(context, Some(name), system, tools.unwrap_or_default(), hooks)
    }
}
