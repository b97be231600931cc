//! Which server a model is on, and which key goes there.

use reqwest::Url;
use secrecy::SecretString;

use super::{ConfigError, variables::Variables};

pub const EVALUATOR_URL: &str = "GOAL_EVALUATOR_BASE_URL";
pub const EVALUATOR_KEY: &str = "GOAL_EVALUATOR_API_KEY";

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI chat completions.
    OpenAi,
}

impl Provider {
    pub(super) fn named(variables: &Variables, name: &str) -> Result<Option<Self>, ConfigError> {
        let Some(variable) = variables.get(name) else { return Ok(None) };
        match variable.value.to_lowercase().as_str() {
            "anthropic" => Ok(Some(Self::Anthropic)),
            "openai" => Ok(Some(Self::OpenAi)),
            _ => Err(variable.refuse("anthropic or openai")),
        }
    }

    /// The setting that holds its address.
    pub fn url_name(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::OpenAi => "OPENAI_BASE_URL",
        }
    }

    /// The settings that may hold its key.
    pub fn key_names(self) -> &'static [&'static str] {
        match self {
            Self::Anthropic => &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            Self::OpenAi => &["OPENAI_API_KEY"],
        }
    }

    fn default_url(self) -> &'static str {
        match self {
            Self::Anthropic => "https://api.anthropic.com",
            Self::OpenAi => "https://api.openai.com/v1",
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
        Ok(Self { provider, url, key, url_name, key_name: key_names[0] })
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
