//! The base tools, which every working agent has.

mod bash;
mod compact;
mod edit;
mod files;
mod jobs;
mod read;
mod search;
mod write;

use std::{path::Path, sync::Arc};

pub use bash::BashTool;
pub use compact::Compact;
pub use jobs::Jobs;

use crate::agent::ToolRegistry;

/// Says whether a file, seen from an agent's folder, must stay out of search results.
pub type Hidden = Arc<dyn Fn(&Path, &Path) -> bool + Send + Sync>;

pub fn base(commands: &BashTool, hidden: &Hidden) -> ToolRegistry {
    let tools = ToolRegistry::default();
    tools.add(commands.clone()).add(read::ReadFile).add(write::WriteFile).add(edit::EditFile);
    tools.add(search::Glob(hidden.clone())).add(search::Grep(hidden.clone()));
    tools.add(jobs::JobOutput(commands.jobs.clone())).add(jobs::JobStop(commands.jobs.clone()));
    tools
}
