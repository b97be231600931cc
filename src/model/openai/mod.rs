//! The OpenAI chat-completions wire format.

mod quirk;
mod reply;
mod request;

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use quirk::Quirk;

use super::{Model, ModelError, Observer, Progress, Reply, Request, http::Server};

pub struct OpenAi {
    server: Arc<Server>,
    id: String,
    quirks: Mutex<Vec<Quirk>>,
}

impl OpenAi {
    pub fn new(server: Arc<Server>, id: String) -> Self {
        Self { server, id, quirks: Mutex::default() }
    }

    /// Returns whether the quirk is new.
    fn learn(&self, quirk: Quirk) -> bool {
        let mut quirks = self.quirks.lock();
        let is_new = !quirks.contains(&quirk);
        if is_new {
            quirks.push(quirk);
        }
        is_new
    }
}

#[async_trait]
impl Model for OpenAi {
    fn id(&self) -> &str {
        &self.id
    }

    async fn complete(&self, request: &Request<'_>, observer: &dyn Observer) -> Result<Reply, ModelError> {
        loop {
            let quirks = self.quirks.lock().clone();
            let http = self.server.post("/chat/completions", &request::body(&self.id, request, &quirks)).await?;
            let error = match self.server.events(http).await {
                Ok(events) => return reply::read(events, &self.id, request.tools, observer).await,
                Err(error) => error,
            };
            let Some(quirk) = Quirk::named_by(&error).filter(|quirk| !quirks.contains(quirk)) else {
                return Err(error);
            };
            if self.learn(quirk) && quirk == Quirk::NoReasoningWithTools {
                let warning = format!("{} takes tools here only with its reasoning off, so that is off.", self.id);
                observer.notice(Progress::Warning(warning)).await;
            }
        }
    }
}

#[cfg(test)]
mod tests;
