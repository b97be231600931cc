//! One model on one server, in whichever wire format the server speaks.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    ErrorKind, Model, ModelError, Observer, Progress, Reply, Request, anthropic,
    catalog::{self, Entry},
    chat,
    http::Server,
    quirk::Quirk,
    responses,
};
use crate::config::{Effort, Provider};

const NEEDS_RESPONSES: &str = "tools with reasoning_effort";

/// What a request is written for.
pub struct Target<'a> {
    pub model: &'a str,
    /// What the catalog says of it.
    pub known: Option<&'static Entry>,
    pub effort: Option<Effort>,
    pub quirks: Vec<Quirk>,
}

impl<'a> Target<'a> {
    pub fn new(model: &'a str, effort: Option<Effort>, quirks: Vec<Quirk>) -> Self {
        let effort = effort.filter(|_| !quirks.contains(&Quirk::NoEffort));
        Self { model, known: catalog::lookup(model), effort, quirks }
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub fn has_long_cache(&self) -> bool {
        self.known.is_some_and(Entry::has_long_cache) && !self.has(Quirk::NoLongCache)
    }
}

pub struct Client {
    server: Arc<Server>,
    id: String,
    effort: Option<Effort>,
    quirks: Mutex<Vec<Quirk>>,
}

impl Client {
    pub fn new(server: Arc<Server>, id: &str, effort: Option<Effort>) -> Self {
        Self { server, id: id.to_owned(), effort, quirks: Mutex::default() }
    }

    fn write(&self, request: &Request<'_>, target: &Target<'_>) -> Result<(&'static str, Vec<u8>), ModelError> {
        let (path, body) = match self.server.endpoint.provider {
            Provider::Anthropic => ("/messages", serde_json::to_vec(&anthropic::Body::new(target, request))),
            Provider::OpenAi => ("/chat/completions", serde_json::to_vec(&chat::body(target, request))),
            Provider::OpenAiResponses => ("/responses", serde_json::to_vec(&responses::body(target, request))),
        };
        Ok((path, body.map_err(|error| ModelError::new(ErrorKind::Fatal, error.to_string()))?))
    }

    /// Takes up the quirk that a refusal names, if that would change the request.
    fn learn(&self, error: &ModelError, request: &Request<'_>, target: &Target<'_>) -> Option<Quirk> {
        let with = |quirk| Target::new(&self.id, self.effort, [&target.quirks[..], &[quirk]].concat());
        let refused = self.write(request, target);
        let quirk = Quirk::named_by(error).find(|quirk| self.write(request, &with(*quirk)) != refused)?;
        self.quirks.lock().push(quirk);
        Some(quirk)
    }
}

#[async_trait]
impl Model for Client {
    fn id(&self) -> &str {
        &self.id
    }

    async fn complete(&self, request: &Request<'_>, observer: &dyn Observer) -> Result<Reply, ModelError> {
        loop {
            let target = Target::new(&self.id, self.effort, self.quirks.lock().clone());
            let (path, body) = self.write(request, &target)?;
            let mut error = match (self.server.post(path, body).await, self.server.endpoint.provider) {
                (Ok(events), Provider::Anthropic) => return anthropic::read(events, &self.id, observer).await,
                (Ok(events), Provider::OpenAi) => return chat::read(events, &self.id, observer).await,
                (Ok(events), Provider::OpenAiResponses) => return responses::read(events, &self.id, observer).await,
                (Err(error), _) => error,
            };
            if error.message.contains(NEEDS_RESPONSES) {
                error.message += " (set GOALGATE_PROVIDER=openai-responses)";
                return Err(error);
            }
            if self.learn(&error, request, &target).ok_or(error)? == Quirk::NoEffort {
                let warning = format!("{} refuses that effort here, so it uses its own.", self.id);
                observer.notice(Progress::Warning(warning)).await;
            }
        }
    }

    async fn window(&self) -> Option<u32> {
        let listed = self.server.model_list().await?;
        if let Some(window) = window_in(&listed["data"], &self.id) {
            return Some(window);
        }
        // Ollama and LM Studio tell only through their own APIs.
        for path in ["/api/ps", "/api/v1/models"] {
            if let Some(window) = self.server.own_page(path).await.and_then(|page| window_in(&page["models"], &self.id))
            {
                return Some(window);
            }
        }
        None
    }

    async fn siblings(&self) -> Vec<String> {
        let listed = self.server.model_list().await.unwrap_or_default();
        super::items(&listed["data"]).filter_map(|model| Some(model["id"].as_str()?.to_owned())).collect()
    }
}

/// The window in use, as each kind of server lists it. A server of one model answers to any name.
fn window_in(models: &Value, id: &str) -> Option<u32> {
    const PLACES: [&str; 6] = [
        "/max_input_tokens",
        "/max_model_len",
        "/context_length",
        "/context_window",
        "/meta/n_ctx",
        "/loaded_instances/0/config/context_length",
    ];
    let is_it = |model: &&Value| {
        ["id", "name", "key"]
            .iter()
            .filter_map(|field| model[field].as_str())
            .any(|name| name.strip_suffix(":latest").unwrap_or(name) == id || name == id)
    };
    let models = models.as_array()?;
    let model = models.iter().find(is_it).or(models.first().filter(|_| models.len() == 1))?;
    PLACES.iter().find_map(|place| model.pointer(place)?.as_u64()?.try_into().ok().filter(|window| *window > 0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_servers_window_is_found() {
        let other = json!({"id": "other", "context_length": 1});
        for model in [
            json!({"id": "m", "max_model_len": 4096}),
            json!({"id": "m", "meta": {"n_ctx": 4096, "n_ctx_train": 131_072}}),
            json!({"name": "m:latest", "context_length": 4096}),
            json!({"key": "m", "loaded_instances": [{"config": {"context_length": 4096}}]}),
        ] {
            assert_eq!(window_in(&json!([other, model]), "m"), Some(4096));
        }
        assert_eq!(window_in(&json!([other, {"id": "m"}]), "m"), None);
    }
}
