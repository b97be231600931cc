//! A folder's own instructions, which arrive when a file there is first touched.

use std::{mem, path::Path};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::Instructions;
use crate::{
    agent::{Call, Effect, Hook},
    protocol::{Event, Origin, ToolOutput, lead_in},
};

/// What lies in these is someone else's, and so are its instructions.
const INSTALLED: [&str; 5] = ["node_modules", "site-packages", "vendor", "third_party", ".git"];

/// Each agent has its own.
pub struct NestedInstructions(Mutex<Instructions>);

impl NestedInstructions {
    /// `known` are those in the system prompt.
    pub fn new(known: &Instructions) -> Self {
        Self(known.sequel().into())
    }
}

#[async_trait]
impl Hook for NestedInstructions {
    async fn post_tool_use(&self, call: &Call<'_>, _: &mut ToolOutput) {
        let (Effect::Read(path) | Effect::Write(path)) = call.effect() else { return };
        let (root, Ok(path)) = (call.context.folder(), call.context.resolve(&path)) else { return };
        let mut folders: Vec<_> = path.strip_prefix(&root).into_iter().flat_map(Path::ancestors).collect();
        folders.retain(|folder| folder.iter().all(|part| INSTALLED.iter().all(|name| part != *name)));
        let mut found = self.0.lock();
        // The first of them is the root, whose instructions it has.
        for folder in folders.into_iter().rev().skip(1) {
            found.add_folder(&root.join(folder), &root);
            let text = mem::take(&mut found.text);
            if !text.is_empty() {
                let heading = format!("{}for files in {}/ ]", lead_in::INSTRUCTIONS, folder.display());
                call.context.inbox.post(Origin::Note, format!("{heading}\n{}", text.trim_start()));
            }
        }
        for complaint in found.complaints.drain(..) {
            call.context.events.for_session().emit(Event::notice(complaint));
        }
    }
}
