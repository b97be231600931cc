//! The Anthropic Messages wire format.

mod reply;
mod request;

use std::sync::Arc;

use async_trait::async_trait;
use secrecy::ExposeSecret;

use super::{Model, ModelError, Observer, Reply, Request, http::Server};

/// The version that compatible servers know too.
const API_VERSION: &str = "2023-06-01";

pub struct Anthropic {
    pub server: Arc<Server>,
    pub id: String,
}

#[async_trait]
impl Model for Anthropic {
    fn id(&self) -> &str {
        &self.id
    }

    async fn complete(&self, request: &Request<'_>, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let mut http = self.server.post("/v1/messages", &request::Body::new(&self.id, request)).await?;
        http = http.header("anthropic-version", API_VERSION);
        // Some compatible servers read only this header, and others only the bearer token.
        if let Some(key) = self.server.endpoint.key.as_ref().filter(|key| key.name.ends_with("_API_KEY")) {
            http = http.header("x-api-key", key.value.expose_secret());
        }
        reply::read(self.server.events(http).await?, &self.id, observer).await
    }
}
