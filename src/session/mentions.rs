//! `@path` in a message attaches the file.

use std::{
    ops::ControlFlow::{self, Continue},
    sync::Arc,
};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{
    agent::{Agent, Context, Hook},
    disk,
    permission::Permissions,
    protocol::{Event, Origin, Outcome},
    tools::{DEFAULT_LINES, picture_at, read_page},
};

const MOST_ATTACHED: usize = 20;

pub struct Mentions {
    permissions: Arc<Permissions>,
    /// The messages that haven't been looked through yet.
    unread: Mutex<Vec<String>>,
}

/// Each `@word` or `@"two words"`, with and then without the punctuation after it.
fn mentioned(message: &str) -> impl Iterator<Item = [&str; 2]> {
    let starts_a_word =
        |at: &usize| !message[..*at].ends_with(|c: char| c.is_ascii_alphanumeric() || "./_-".contains(c));
    message.match_indices('@').map(|(at, _)| at).filter(starts_a_word).filter_map(|at| {
        let rest = &message[at + 1..];
        let word = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?.0,
            None => rest.split(|c: char| c.is_whitespace() || "，。、；".contains(c)).next()?,
        };
        Some([word, word.trim_end_matches(|c: char| c.is_ascii_punctuation())])
    })
}

impl Mentions {
    pub fn new(permissions: Arc<Permissions>) -> Self {
        Self { permissions, unread: Mutex::default() }
    }

    /// The events that attach a message's files, or say why not.
    fn attach(message: &str, permissions: &Permissions, context: &Context) -> Vec<Event> {
        let is_file = |name: &&str| context.resolve(name).is_ok_and(|path| path.is_file());
        let mut names: Vec<_> =
            mentioned(message).filter_map(|names| names.into_iter().find(is_file)).take(MOST_ATTACHED).collect();
        names.sort_unstable();
        names.dedup();
        let attach = |name: &str| -> Result<Event, String> {
            let path = context.resolve(name)?;
            let picture = picture_at(&path, name).map_err(|error| error.to_string())?;
            if !permissions.may_attach(context, name, picture.is_some()) {
                return Err("it is outside the project, or a rule keeps it from the model".into());
            }
            if let Some(picture) = picture {
                return Ok(Event::Picture(picture));
            }
            if path.file_name().is_some_and(disk::is_dotenv) {
                context.events.secrets().learn_from(&path);
            }
            let page = read_page(&path, 1, DEFAULT_LINES).map_err(|error| error.to_string())?;
            Ok(Event::User { origin: Origin::Note, text: format!("[Attached: {name} ]\n{page}") })
        };
        names
            .iter()
            .map(|name| attach(name).unwrap_or_else(|why| Event::notice(format!("@{name} isn't attached: {why}"))))
            .collect()
    }
}

#[async_trait]
impl Hook for Mentions {
    async fn user_prompt_submit(&self, prompt: &mut String) -> Result<(), String> {
        self.unread.lock().extend(prompt.contains('@').then(|| prompt.clone()));
        Ok(())
    }

    async fn before_model(&self, agent: &mut Agent) -> ControlFlow<Outcome> {
        let messages = self.unread.lock().join("\n");
        if !messages.is_empty() {
            let (permissions, context) = (self.permissions.clone(), agent.context.clone());
            let events = disk::blocking(move || Ok(Self::attach(&messages, &permissions, &context))).await;
            self.unread.lock().clear();
            for event in events.unwrap_or_default() {
                agent.record(event);
            }
        }
        Continue(())
    }
}
