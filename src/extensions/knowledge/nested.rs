//! A folder's own instructions, and rules for some files, which arrive when such a file is first touched.

use std::{mem, path::Path};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{Instructions, instructions::ScopedRule};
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
        let post = |found: &mut Instructions, subject: String| {
            let text = mem::take(&mut found.text);
            if !text.is_empty() {
                call.context
                    .inbox
                    .post(Origin::Note, format!("{}{subject} ]\n{}", lead_in::INSTRUCTIONS, text.trim_start()));
            }
        };
        // The first of them is the root, whose instructions it has.
        for folder in folders.into_iter().rev().skip(1) {
            found.add_folder(&root.join(folder), &root);
            post(&mut found, format!("for files in {}/", folder.display()));
        }
        // A worktree is laid out as the project is.
        let covers = |rule: &mut ScopedRule| {
            path.strip_prefix(&rule.root).or(path.strip_prefix(&root)).is_ok_and(|path| rule.globs.is_match(path))
        };
        for rule in found.scoped.extract_if(.., covers).collect::<Vec<_>>() {
            found.add(&rule.file, &rule.root, 0);
            post(&mut found, format!("in {}", rule.file.display()));
        }
        for complaint in found.complaints.drain(..) {
            call.context.events.for_session().emit(Event::notice(complaint));
        }
    }
}
