//! The worker's own plan. It is logged, so it survives compaction and restarts.

use std::{ops::ControlFlow, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    agent::{Agent, Context, Effect, Extension, Hook, Stopping, Tool, ToolRegistry, ToolResult},
    model::ToolUse,
    protocol::{Event, Outcome, Stage, Todo, ToolOutput, lead_in},
};

const MOST_TODOS: usize = 100;
const LONGEST_TODO: usize = 500;
const STEPS_BEFORE_REMINDER: u32 = 5;

pub struct Todos {
    list: Mutex<Vec<Todo>>,
    /// `None` once it has been reminded of this list, so that a long step isn't nagged at.
    steps_since_update: Mutex<Option<u32>>,
}

impl Todos {
    pub fn new(list: Vec<Todo>) -> Self {
        Self { list: list.into(), steps_since_update: Some(0).into() }
    }

    pub fn replace(&self, todos: Vec<Todo>, context: &Context) {
        context.events.emit_and(Event::Todos { todos }, |masked| {
            if let Event::Todos { todos } = masked {
                self.list.lock().clone_from(todos);
            }
        });
    }
}

#[async_trait]
impl Hook for Todos {
    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        let is_due = self.steps_since_update.lock().as_mut().is_some_and(|steps| {
            *steps = steps.saturating_add(1);
            *steps > STEPS_BEFORE_REMINDER
        });
        if is_due && let Some(list) = self.pinned() {
            *self.steps_since_update.lock() = None;
            agent.note(format!("{} Update your todos if they have moved on.\n{list}", lead_in::REMINDER));
        }
        ControlFlow::Continue(())
    }

    async fn answered(&self, call: &ToolUse, _: &ToolOutput) {
        if call.name == TodoWrite::NAME {
            *self.steps_since_update.lock() = Some(0);
        }
    }

    async fn stop(&self, stopping: &mut Stopping<'_>) {
        let list = self.list.lock();
        let open = list.iter().filter(|todo| todo.status != Stage::Completed);
        stopping.open_work.extend(open.map(|todo| format!("todo, {}: {}", todo.status, todo.content)));
    }

    fn pinned(&self) -> Option<String> {
        let todos = self.list.lock();
        let lines: String = todos.iter().map(|todo| format!("\n- [{}] {}", todo.status, todo.content)).collect();
        todos.iter().any(|todo| todo.status != Stage::Completed).then(|| format!("Your todos:{lines}"))
    }
}

impl Extension for Todos {
    fn register(self: Arc<Self>, tools: &ToolRegistry, _: &mut String, _: &Arc<Context>) {
        tools.add(TodoWrite(self));
    }
}

struct TodoWrite(Arc<Todos>);

#[derive(Deserialize, JsonSchema)]
struct Input {
    todos: Vec<Todo>,
}

impl Tool for TodoWrite {
    type Input = Input;
    const NAME: &'static str = "todo_write";
    const DESCRIPTION: &'static str =
        "Replace your todo list. Use it for work of three or more steps, and keep it current.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, Input { todos }: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        let is_bad = |todo: &Todo| todo.content.trim().is_empty() || todo.content.chars().count() > LONGEST_TODO;
        if todos.len() > MOST_TODOS || todos.iter().any(is_bad) {
            return Err(format!(
                "Nothing changed: give at most {MOST_TODOS} todos, each of 1 to {LONGEST_TODO} characters."
            ));
        }
        let done = todos.iter().filter(|todo| todo.status == Stage::Completed).count();
        let summary = format!("{done} of {} done.", todos.len());
        self.0.replace(todos, context);
        Ok(summary.into())
    }
}
