//! How hard a model thinks.

use std::{fmt, str::FromStr};

use serde::Serialize;

/// How hard a model thinks. More costs more time and tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the names say it")]
pub enum Effort {
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl FromStr for Effort {
    /// What was expected.
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        let all = [Self::Low, Self::Medium, Self::High, Self::XHigh, Self::Max];
        all.into_iter()
            .find(|effort| effort.to_string().eq_ignore_ascii_case(word))
            .ok_or("low, medium, high, xhigh or max")
    }
}

impl fmt::Display for Effort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
