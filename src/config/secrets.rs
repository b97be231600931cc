//! Keeps keys out of everything that is shown, stored or sent to a model.

use std::{borrow::Cow, cmp::Reverse, mem, sync::Arc};

/// What stands in for a key.
pub const MASK: &str = "[masked by goalgate]";

/// A shorter value is likely a placeholder such as `ollama`, and masking it would garble ordinary text.
const SHORTEST: usize = 16;
/// A report is published, so it is stricter; but `true` or `1` would be masked all through it.
const SHORTEST_IN_REPORTS: usize = 6;

/// The values to hide.
#[derive(Clone, Default)]
pub struct Secrets(Arc<[String]>);

impl Secrets {
    pub(super) fn new(values: impl IntoIterator<Item = String>) -> Self {
        Self::at_least(SHORTEST, values)
    }

    /// These, and the values of the environment's `*_TOKEN`, `*_SECRET` and `*_KEY` variables.
    pub fn with_environment(&self) -> Self {
        let is_secret =
            |name: &str| ["_TOKEN", "_SECRET", "_KEY"].iter().any(|ending| name.to_uppercase().ends_with(ending));
        let variables = std::env::vars_os().filter(|(name, _)| is_secret(&name.to_string_lossy()));
        let values = variables.map(|(_, value)| value.to_string_lossy().trim().to_owned());
        Self::at_least(SHORTEST_IN_REPORTS, values.chain(self.0.iter().cloned()))
    }

    fn at_least(shortest: usize, values: impl IntoIterator<Item = String>) -> Self {
        let mut values: Vec<_> = values.into_iter().filter(|value| value.len() >= shortest).collect();
        values.sort_by_key(|value| Reverse(value.len()));
        Self(values.into())
    }

    /// The text with each value replaced by a mark.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in self.0.iter() {
            if text.contains(secret.as_str()) {
                text = text.replace(secret.as_str(), MASK).into();
            }
        }
        text
    }

    /// Masks a stream: takes from `pending` all but an ending that may be the start of a key.
    pub(crate) fn take_masked(&self, pending: &mut String) -> String {
        if let Cow::Owned(masked) = self.mask(pending) {
            *pending = masked;
        }
        let starts = |secret: &String| {
            (pending.len().saturating_sub(secret.len())..pending.len())
                .find(|&at| pending.get(at..).is_some_and(|ending| secret.starts_with(ending)))
        };
        let held = pending.split_off(self.0.iter().filter_map(starts).min().unwrap_or(pending.len()));
        mem::replace(pending, held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_masked_wherever_the_stream_is_split() {
        let secrets = Secrets::new(["sk-0123456789abcdef".to_owned(), "short".to_owned()]);
        let text = "a short sk-0123456789abcdef and sk-01 end";
        for at in 0..text.len() {
            let (mut pending, mut seen) = (String::new(), String::new());
            for part in [&text[..at], &text[at..]] {
                pending += part;
                seen += &secrets.take_masked(&mut pending);
            }
            assert_eq!(seen + &pending, format!("a short {MASK} and sk-01 end"));
        }
    }
}
