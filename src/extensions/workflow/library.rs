//! The scripts that can be run.

use std::{collections::BTreeMap, fmt::Write};

use crate::text;

const BUNDLED: (&str, &str) = ("review-changes", include_str!("../../../assets/workflows/review-changes.js"));

/// Scripts by name. A project's are here only if they were trusted, and as they were then.
pub struct Library(BTreeMap<String, String>);

impl Library {
    pub fn new(mut scripts: BTreeMap<String, String>) -> Self {
        scripts.entry(BUNDLED.0.into()).or_insert_with(|| BUNDLED.1.into());
        Self(scripts)
    }

    pub(super) fn source(&self, name: &str) -> Result<String, String> {
        self.0
            .get(name)
            .cloned()
            .ok_or_else(|| format!("There is no trusted workflow called {name}. There are:{}", self.listing()))
    }

    /// The description is read from the text, so that no script runs before it is wanted.
    pub(super) fn listing(&self) -> String {
        let mut listing = String::new();
        for (name, source) in &self.0 {
            let quoted = source.split_once("description:").map_or("", |(_, rest)| rest.trim_start());
            let description = quoted.chars().next().and_then(|quote| quoted.split(quote).nth(1)).unwrap_or_default();
            let _ = write!(listing, "\n- {name}: {}", text::brief(description, 200));
        }
        listing
    }
}
