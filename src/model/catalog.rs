//! What is known about models by name: prices, sizes and how they think. `.ci/cut_models.py` makes the table.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use super::Usage;
use crate::{config::Price, text};

/// Of the input price, where a price names none of its own.
const CACHE_WRITE_FACTOR: f64 = 1.25;
const LONG_CACHE_WRITE_FACTOR: f64 = 2.0;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub window: u32,
    /// The longest reply, thinking included.
    pub output: u32,
    pub thinking: Thinking,
    price: Price,
    long_prompt: Option<LongPrompt>,
}

/// How a model is asked to think.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thinking {
    None,
    /// Claude decides how much, guided by an effort.
    Adaptive,
    /// An older Claude takes a number of tokens.
    Budgeted,
    /// GPT takes an effort.
    Reasoning,
}

#[derive(Deserialize)]
struct LongPrompt {
    above: u64,
    price: Price,
}

#[derive(Deserialize)]
struct Table {
    models: BTreeMap<String, Entry>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| text::built_in(include_str!("../../assets/models.json")));

/// Finds a model as its maker, a cloud or a gateway spells it.
pub fn lookup(id: &str) -> Option<&'static Entry> {
    let id = id.to_lowercase();
    let name = id.rsplit('/').next().unwrap_or_default();
    let name = &name[name.find("claude-").or(name.find("gpt-")).unwrap_or(0)..];
    let name = name.split(['@', ':', '[']).next().unwrap_or_default();
    let mut name = if name.starts_with("claude-") { name.replace('.', "-") } else { name.to_owned() };
    // Most servers that aren't in the table are turned away before it is read.
    if !["claude-", "gpt-", "o3", "o4"].iter().any(|family| name.starts_with(family)) {
        return None;
    }
    loop {
        if let Some(entry) = TABLE.models.get(&name) {
            return Some(entry);
        }
        let (stem, _) = name.rsplit_once('-').filter(|(_, ending)| is_release_mark(ending))?;
        name.truncate(stem.len());
    }
}

/// A date or a part of one, or Bedrock's `v1`. A single digit is a version, and so another model.
fn is_release_mark(word: &str) -> bool {
    matches!(word, "v1" | "v2" | "latest") || (word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_digit()))
}

impl Entry {
    /// Whether its cache can be asked to last longer.
    pub fn has_long_cache(&self) -> bool {
        self.price.long_cache_write.is_some()
    }

    fn price_for(&self, usage: &Usage) -> &Price {
        self.long_prompt.as_ref().filter(|long| usage.prompt() > long.above).map_or(&self.price, |long| &long.price)
    }
}

/// The built-in prices, extended by the user's.
#[derive(Clone, Default)]
pub struct Prices(pub BTreeMap<String, Price>);

impl Prices {
    /// In US dollars; `None` for a model with no known price. What a server says that it billed comes first.
    pub fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        if let Some(micros) = usage.billed_microdollars {
            return Some(micros as f64 / 1e6);
        }
        let price = self.0.get(model).or_else(|| Some(lookup(model)?.price_for(usage)))?;
        let long_writes = usage.long_cache_write.min(usage.cache_write);
        let parts = [
            (usage.input, price.input),
            (usage.output, price.output),
            (usage.cache_read, price.cache_read.unwrap_or(price.input)),
            (usage.cache_write - long_writes, price.cache_write.unwrap_or(price.input * CACHE_WRITE_FACTOR)),
            (long_writes, price.long_cache_write.unwrap_or(price.input * LONG_CACHE_WRITE_FACTOR)),
        ];
        Some(parts.iter().map(|(tokens, per_million)| *tokens as f64 * per_million).sum::<f64>() / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_follow_the_table() {
        let million = 1_000_000;
        let usage =
            Usage { input: million, output: million, cache_write: million, cache_read: million, ..Usage::default() };
        let cents = |model, usage| Prices::default().cost(model, &usage).map(|dollars| (dollars * 100.0).round());
        assert_eq!(cents("claude-haiku-4-5-20251001", usage), Some(735.0));
        assert_eq!(cents("claude-sonnet-5-6", usage), Some(1460.0));
        assert_eq!(cents("claude-sonnet-5-6", Usage { long_cache_write: million, ..usage }), Some(1610.0));
        assert_eq!(cents("gpt-6.2-sol", usage), Some(2420.0));
        assert_eq!(cents("unheard-of", usage), None);
        assert_eq!(cents("unheard-of", Usage { billed_microdollars: Some(30_000), ..usage }), Some(3.0));
    }

    #[test]
    fn a_model_is_known_by_each_clouds_spelling() {
        for (spelling, name) in [
            ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
            ("global.anthropic.claude-sonnet-5-6", "claude-sonnet-5-6"),
            ("claude-opus-4-8@default", "claude-opus-4-8"),
            ("anthropic/claude-opus-4.8", "claude-opus-4-8"),
            ("claude-opus-4-8[1m]", "claude-opus-4-8"),
            ("us.openai.gpt-6.2-sol", "gpt-6.2-sol"),
            ("openai/gpt-5.4-mini-2026-03-17", "gpt-5.4-mini"),
        ] {
            assert!(std::ptr::eq(lookup(spelling).unwrap(), &TABLE.models[name]), "{spelling}");
        }
        assert!(["claude-opus-5-9", "gpt-oss:20b", "qwen3"].iter().all(|id| lookup(id).is_none()));
    }
}
