//! Puts a session together: its services, and the tools and hooks of its lead agent.

use std::sync::Arc;

use super::{
    Options, SessionError,
    gate::{Gate, Guard},
    meter::Metered,
};
use crate::{
    agent::{Agent, Compaction, Context, Events, History, Hook, Progressing, RepeatLimit, Toolbox, TurnLimit, Window},
    config::{ConfigError, Settings},
    goal::{GoalController, PromptGoalEvaluator, Spender},
    model::{Model, Models, catalog},
    permission::{Asker, Permissions},
    shell::{Sandbox, Shell},
    store::SessionDir,
    tools::{self, Commands, Jobs},
};

const WORKER_PROMPT: &str = include_str!("../../assets/prompts/worker.md");

/// What all of a session's agents share.
pub struct Services {
    pub settings: Settings,
    pub events: Events,
    pub gate: Arc<Gate>,
    pub permissions: Arc<Permissions>,
    pub commands: Commands,
    pub compaction: Arc<Compaction>,
    worker: Arc<dyn Model>,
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
        let writable = options.allow_write.iter().chain(&settings.file.allow_write).map(|path| {
            let path = path
                .strip_prefix("~")
                .map_or_else(|_| settings.folder.join(path), |rest| settings.dirs.home.join(rest));
            path.canonicalize().map_err(|error| {
                ConfigError::file(&path, format!("{error}; a path that commands may write to must exist"))
            })
        });
        let sandbox =
            Sandbox::new(&settings.dirs, writable.collect::<Result<_, _>>()?, options.sandbox, options.offline);
        let asker = Asker::new(events.clone(), options.attended, options.yes, options.ask_timeout);
        let permissions =
            Permissions::new(&settings, asker, &sandbox, vec![session.outputs()]).map_err(SessionError::Rule)?;
        let permissions = Arc::new(permissions);
        let shell = Arc::new(Shell { withheld: settings.withheld.clone(), secrets: settings.secrets.clone(), sandbox });
        let commands = Commands { shell, jobs: Jobs::default(), session: session.clone() };

        let metered = |model, spender, controller| {
            Arc::new(Metered {
                model,
                spender,
                controller,
                prices: catalog::Prices(settings.file.prices.clone()),
                events: events.clone(),
            })
        };
        let controller = Arc::new_cyclic(|controller| {
            let evaluator = PromptGoalEvaluator::new(metered(models.evaluator, Spender::Evaluator, controller.clone()));
            GoalController::new(evaluator.observed_by(Progressing::quiet(&events)), settings.block_cap)
        });
        let window = settings.context_window.or_else(|| Some(catalog::lookup(&settings.worker.id)?.window));
        Ok(Self {
            worker: metered(models.worker, Spender::Worker, Arc::downgrade(&controller)),
            window: Arc::new(Window::new(window)),
            gate: Arc::new(Gate::new(controller, events.clone(), permissions.clone(), commands.clone(), &settings)),
            compaction: Arc::new(Compaction { session }),
            settings,
            events,
            permissions,
            commands,
        })
    }

    fn base_tools(&self) -> Toolbox {
        let (permissions, folder) = (self.permissions.clone(), self.settings.folder.clone());
        let hidden: tools::Hidden = Arc::new(move |path| permissions.hides(path, &folder));
        tools::base(&self.commands, &hidden)
    }

    /// An agent with the hooks that all have, around its own.
    fn agent(&self, context: Arc<Context>, system: String, tools: Toolbox, own: Vec<Arc<dyn Hook>>) -> Agent {
        let mut hooks: Vec<Arc<dyn Hook>> = vec![self.permissions.clone(), Arc::new(Guard(self.gate.clone()))];
        hooks.push(Arc::new(RepeatLimit::new(self.settings.repeat_limit)));
        hooks.extend(own);
        // Last, so that it measures what the others have added.
        hooks.push(self.compaction.clone());
        let (model, window) = (self.worker.clone(), self.window.clone());
        Agent {
            history: History::default(),
            context,
            model,
            window,
            system,
            tools,
            hooks: hooks.into(),
            replies: Default::default(),
        }
    }

    pub fn lead(&self, context: Arc<Context>) -> Agent {
        let tools = self.base_tools();
        tools.add(tools::Compact);
        let mut hooks: Vec<Arc<dyn Hook>> = Vec::new();
        hooks.extend(
            self.settings.max_turns.map(|most| Arc::new(TurnLimit::new(most, "global max_turns reached")) as _),
        );
        hooks.push(self.gate.clone());
        let system =
            format!("{WORKER_PROMPT}\nWorking folder: {} ({})", self.settings.folder.display(), std::env::consts::OS);
        self.agent(context, system, tools, hooks)
    }
}
