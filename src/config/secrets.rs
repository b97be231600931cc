//! Keeps keys out of everything that is shown, stored or sent to a model.

use std::{borrow::Cow, cmp::Reverse, env, mem, path::Path, sync::Arc};

use parking_lot::RwLock;

use super::variables::KEY_NAMES;
use crate::{disk, text};

/// What stands in for a key.
pub const MASK: &str = "[masked by goalgate]";

/// A shorter value is likely a placeholder such as `ollama`, and masking it would garble ordinary text.
const SHORTEST: usize = 16;
/// A report is published, so it is stricter; but `true` or `1` would be masked all through it.
const SHORTEST_IN_REPORTS: usize = 6;

/// Where package managers keep their settings. A variable that one of these names is needed for installs.
const PACKAGE_SETTINGS: [&str; 11] = [
    ".npmrc",
    ".yarnrc.yml",
    ".yarnrc",
    "bunfig.toml",
    ".bunfig.toml",
    ".config/pip/pip.conf",
    ".pip/pip.conf",
    ".cargo/config.toml",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
    ".gradle/init.gradle",
];

/// The values to hide. Clones share them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

fn is_named_like_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    ["_TOKEN", "_SECRET", "_KEY"].iter().any(|ending| name.ends_with(ending)) || name.contains("PASSWORD")
}

/// The names of the environment's secrets that commands don't get, but for goalgate's own keys.
pub(super) fn variables_to_withhold(passed: &[&str], folders: [&Path; 2]) -> Vec<String> {
    let mut names: Vec<_> = env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
    names.retain(|name| {
        is_named_like_a_secret(name) && !KEY_NAMES.contains(&name.as_str()) && !passed.contains(&name.as_str())
    });
    if !names.is_empty() {
        let files = folders.iter().flat_map(|folder| PACKAGE_SETTINGS.map(|name| folder.join(name)));
        let settings: Vec<_> = files.filter_map(|file| disk::read_optional(&file).ok()?).collect();
        let words = || settings.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        names.retain(|name| !words().any(|word| word == name));
    }
    names.sort();
    names
}

impl Secrets {
    pub(super) fn new(values: impl IntoIterator<Item = String>) -> Self {
        let secrets = Self::default();
        secrets.add(SHORTEST, values);
        secrets
    }

    /// These, and the values of the environment's `*_TOKEN`, `*_SECRET`, `*_KEY` and `*PASSWORD*` variables.
    pub fn with_environment(&self) -> Self {
        let variables = env::vars_os().filter(|(name, _)| is_named_like_a_secret(&name.to_string_lossy()));
        let values = variables.map(|(_, value)| value.to_string_lossy().trim().to_owned());
        let secrets = Self::default();
        secrets.add(SHORTEST_IN_REPORTS, values.chain(self.0.read().iter().cloned()));
        secrets
    }

    /// Takes in the secrets of a `.env` file.
    pub(crate) fn learn_from(&self, dotenv: &Path) {
        let content = text::with_lf(&disk::read_optional(dotenv).ok().flatten().unwrap_or_default());
        let mut values = Vec::new();
        for (name, value) in content.lines().filter_map(|line| line.split_once('=')) {
            // A value is shown as it is written, so that is what must be hidden.
            let value = value.split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'']);
            let is_path = ["/", "./", "~/"].iter().any(|start| value.starts_with(start)) && value.contains('.');
            values.extend((is_named_like_a_secret(name.trim()) && !is_path).then(|| value.to_owned()));
        }
        self.add(SHORTEST, values);
    }

    fn add(&self, shortest: usize, values: impl IntoIterator<Item = String>) {
        let mut known = self.0.write();
        known.extend(values.into_iter().filter(|value| value.len() >= shortest));
        known.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        known.dedup();
    }

    /// The text with each value replaced by a mark.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for secret in self.0.read().iter() {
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
        let held = pending.split_off(self.0.read().iter().filter_map(starts).min().unwrap_or(pending.len()));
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
