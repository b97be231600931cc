//! Which server a model is on, and which key goes there.

use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use secrecy::SecretString;

use super::{ConfigError, variables::Variables};

pub const EVALUATOR_URL: &str = "GOAL_EVALUATOR_BASE_URL";
pub const EVALUATOR_KEY: &str = "GOAL_EVALUATOR_API_KEY";

pub const CUSTOM_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
pub const WORKSPACE: &str = "ANTHROPIC_WORKSPACE_ID";
const OPENAIS_HOST: &str = "api.openai.com";

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI chat completions; but at OpenAI's own address, its Responses API.
    OpenAi,
    /// OpenAI's Responses API.
    OpenAiResponses,
}

impl Provider {
    pub(super) fn named(variables: &Variables, name: &str) -> Result<Option<Self>, ConfigError> {
        let Some(variable) = variables.get(name) else { return Ok(None) };
        match variable.value.to_lowercase().as_str() {
            "anthropic" => Ok(Some(Self::Anthropic)),
            "openai" => Ok(Some(Self::OpenAi)),
            "openai-responses" => Ok(Some(Self::OpenAiResponses)),
            _ => Err(variable.refuse("anthropic, openai or openai-responses")),
        }
    }

    /// The setting that holds its address.
    pub fn url_name(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi | Self::OpenAiResponses => "OPENAI_BASE_URL",
        }
    }

    /// The settings that may hold its key.
    pub fn key_names(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            Self::OpenAi | Self::OpenAiResponses => &["OPENAI_API_KEY"],
        }
    }

    fn default_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi | Self::OpenAiResponses => "https://api.openai.com/v1",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Key {
    pub name: &'static str,
    pub value: SecretString,
    pub source: super::Source,
}

/// A server, and the key for it if it takes one.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub provider: Provider,
    pub url: Url,
    pub key: Option<Key>,
    /// Sent with every request, in place of any of ours with the same name.
    pub headers: HeaderMap,
    /// The settings to name when the address or the key turns out to be wrong.
    pub url_name: &'static str,
    pub key_name: &'static str,
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.source == other.source
    }
}

impl Endpoint {
    pub fn resolve(provider: Provider, variables: &Variables) -> Result<Self, ConfigError> {
        Self::from_names(provider, provider.url_name(), provider.key_names(), variables)
    }

    /// The evaluator's own address takes only its own key, so that the worker's never goes to another server.
    pub fn of_evaluator(provider: Provider, variables: &Variables) -> Result<Self, ConfigError> {
        match (variables.get(EVALUATOR_URL), variables.get(EVALUATOR_KEY)) {
            (Some(_), _) => Self::from_names(provider, EVALUATOR_URL, &[EVALUATOR_KEY], variables),
            (None, Some(_)) => Self::from_names(provider, provider.url_name(), &[EVALUATOR_KEY], variables),
            (None, None) => Self::resolve(provider, variables),
        }
    }

    fn from_names(
        provider: Provider,
        url_name: &'static str,
        key_names: &[&'static str],
        variables: &Variables,
    ) -> Result<Self, ConfigError> {
        let address = variables.get(url_name);
        let keys = || variables.all().filter(|variable| key_names.contains(&variable.name));
        // A key that sits beside the endpoint was meant for it; any other was meant for somewhere else.
        let key = keys().find(|key| Some(key.source) == address.map(|a| a.source)).or_else(|| keys().next());
        if let Some(key) = key.filter(|key| !key.value.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(key.refuse("a key with no spaces or unusual characters; paste it again"));
        }
        let url = Url::parse(address.map_or(provider.default_url(), |address| address.value)).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https") && url.has_host());
        let missing_key = ConfigError::Missing(key_names[0]);
        let Some(url) = url else {
            return Err(address.map_or(missing_key, |a| a.refuse("an address that starts with http:// or https://")));
        };
        if key.is_none() && url.as_str().trim_end_matches('/') == provider.default_url() {
            return Err(missing_key);
        }
        let key = key.map(|key| Key { name: key.name, value: key.value.into(), source: key.source });
        let is_openais =
            url.host_str().is_some_and(|host| host == OPENAIS_HOST || host.ends_with(&format!(".{OPENAIS_HOST}")));
        let provider = if provider == Provider::OpenAi && is_openais { Provider::OpenAiResponses } else { provider };
        let headers =
            if url_name == Provider::Anthropic.url_name() { anthropic_headers(variables)? } else { HeaderMap::new() };
        Ok(Self { provider, url, key, headers, url_name, key_name: key_names[0] })
    }

    pub fn host(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// The host, and whose key goes there.
    pub fn describe(&self) -> String {
        match &self.key {
            Some(key) => format!("{}, with the {} from {}", self.host(), key.name, key.source),
            None => format!("{}, with no key", self.host()),
        }
    }
}

fn anthropic_headers(variables: &Variables) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    if let Some(workspace) = variables.get(WORKSPACE) {
        let id = workspace.value.parse().map_err(|_| workspace.refuse("an id such as wrkspc_01"))?;
        headers.insert("anthropic-workspace-id", id);
    }
    if let Some(custom) = variables.get(CUSTOM_HEADERS) {
        for line in custom.value.lines().filter(|line| !line.trim().is_empty()) {
            let header =
                line.split_once(':').and_then(|(name, value)| name.trim().parse().ok().zip(value.trim().parse().ok()));
            let (name, mut value): (HeaderName, HeaderValue) =
                header.ok_or_else(|| custom.refuse("lines of `Name: value`"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Source;

    #[test]
    fn openai_means_responses_only_at_its_own_address() {
        let provider_at = |address| {
            let mut variables = Variables::default();
            variables.set(Source::Flag, "OPENAI_API_KEY", "key");
            variables.set(Source::Flag, "OPENAI_BASE_URL", address);
            Endpoint::resolve(Provider::OpenAi, &variables).unwrap().provider
        };
        let found = ["", "https://eu.api.openai.com/v1", "http://localhost:11434/v1"].map(provider_at);
        assert_eq!(found, [Provider::OpenAiResponses, Provider::OpenAiResponses, Provider::OpenAi]);
    }
}
