//! The base tools, which every working agent has.

mod bash;
mod compact;
mod edit;
mod files;
mod glob;
mod grep;
mod jobs;
mod near_miss;
mod read;
mod search;
mod web;
mod write;

use std::{path::Path, sync::Arc};

pub use bash::BashTool;
pub use compact::Compact;
pub use files::diff;
pub use jobs::Jobs;
pub use read::{DEFAULT_LINES, picture_at, read_page};

use crate::agent::ToolRegistry;

/// Says whether a file, seen from an agent's folder, must stay out of search results.
pub type Hidden = Arc<dyn Fn(&Path, &Path) -> bool + Send + Sync>;

pub fn base(commands: &BashTool, hidden: &Hidden) -> ToolRegistry {
    let tools = ToolRegistry::default();
    tools.offer(Arc::new(commands.clone())).offer(Arc::new(read::ReadFile));
    tools.offer(Arc::new(write::WriteFile)).offer(Arc::new(edit::EditFile));
    tools.offer(Arc::new(glob::Glob(hidden.clone()))).offer(Arc::new(grep::Grep(hidden.clone())));
    if !commands.executor.sandbox.is_offline() {
        tools.add(web::WebFetch(commands.session.clone()));
    }
    tools.add(jobs::JobOutput(commands.jobs.clone())).add(jobs::JobStop(commands.jobs.clone()));
    tools
}
