//! What is known about models by name: prices, windows and how they think.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;

use super::Usage;
use crate::config::Price;

const CACHE_WRITE_FACTOR: f64 = 1.25;

#[derive(Deserialize)]
pub struct Entry {
    price: Price,
    pub window: u32,
    pub adaptive_thinking: bool,
    long_prompt: Option<LongPrompt>,
}

#[derive(Clone, Copy, Deserialize)]
struct LongPrompt {
    above: u64,
    factor: f64,
}

#[derive(Default, Deserialize)]
struct Table {
    models: BTreeMap<String, Entry>,
}

static TABLE: LazyLock<Table> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../assets/models.json")).unwrap_or_default());

/// Finds a model by its id, with or without a date such as `-20251001`.
pub fn lookup(id: &str) -> Option<&'static Entry> {
    let undated = id.rsplit_once('-').filter(|(_, date)| date.len() == 8 && date.bytes().all(|b| b.is_ascii_digit()));
    TABLE.models.get(undated.map_or(id, |(name, _)| name))
}

/// The built-in prices, extended by the user's.
#[derive(Clone, Default)]
pub struct Prices(pub BTreeMap<String, Price>);

impl Prices {
    /// In US dollars; `None` for a model with no known price.
    pub fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        let (price, long_prompt) = match self.0.get(model) {
            Some(price) => (price, None),
            None => lookup(model).map(|entry| (&entry.price, entry.long_prompt))?,
        };
        let factor = long_prompt.filter(|long| usage.prompt() > long.above).map_or(1.0, |long| long.factor);
        let per_million = (usage.input as f64 + usage.cache_write as f64 * CACHE_WRITE_FACTOR) * price.input
            + usage.cache_read as f64 * price.cache_read.unwrap_or(price.input)
            + usage.output as f64 * price.output;
        Some(factor * per_million / 1e6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn costs_follow_the_table() {
        let million = 1_000_000;
        let usage = Usage { input: million, output: million, cache_write: million, cache_read: million };
        let cost = |model| Prices::default().cost(model, &usage).map(|dollars| (dollars * 100.0).round());
        assert_eq!(cost("claude-haiku-4-5-20251001"), Some(735.0));
        assert_eq!(cost("claude-sonnet-5-6"), Some(1460.0));
        assert_eq!(cost("unheard-of"), None);
    }
}
