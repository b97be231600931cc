//! The folder that a condition says a command is run in.

use std::{ops::Range, sync::LazyLock};

use regex_lite::Regex;

use super::phrases::compile;

const FOLDER: &str = r"(the\s+)?`?(?<folder>[\w./@-]*[\w/])`?(\s+(folder|directory|dir|package))?";

/// `in web`, at the end of the text.
static BEFORE: LazyLock<Regex> = LazyLock::new(|| {
    compile(&format!(
        r"\(?\b((when\s+)?run\s+)?(in|from|inside|under|cd(\s+into|\s+to)?)\s+{FOLDER}\)?(,|:|\s+and|\s+then)?\s*$"
    ))
});
/// `in web` or `(run it in web/)`, at its start.
static AFTER: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!(r"^[\s,;.]*\(?((when\s+)?run(\s+it)?\s+)?(in|from|inside|under)\s+{FOLDER}\)?")));
/// A sentence that opens with `In web,`.
static OPENING: LazyLock<Regex> = LazyLock::new(|| compile(&format!(r"^\s*(in|inside|under)\s+{FOLDER}\s*[,:]")));

/// Words that may name a command's folder. They do only if there is such a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub folder: String,
    /// Whether it is said of the command itself. `In src, fix the bug until …` may be said of the bug alone.
    pub is_of_the_command: bool,
    /// As the condition has it.
    pub words: String,
}

impl Place {
    fn read(pattern: &Regex, text: &str, is_of_the_command: bool) -> Option<Self> {
        let found = pattern.captures(text)?;
        let folder = found.name("folder")?.as_str().trim_end_matches('/').to_owned();
        Some(Self { folder, is_of_the_command, words: found[0].to_owned() })
    }

    /// Said between a command and its phrase, as in `` `make` in web exits 0``. `text` ends where the phrase begins.
    pub(super) fn between(text: &str) -> Option<Self> {
        Self::read(&BEFORE, text, true).filter(|place| text[..text.len() - place.words.len()].trim_end().ends_with('`'))
    }

    /// Said right after a phrase.
    pub(super) fn after(text: &str) -> Option<Self> {
        let place = Self::read(&AFTER, text, true)?;
        // `In docs, …` opens a sentence of its own.
        let is_its_own_clause = place.words.starts_with(['.', ',', ';']) && !place.words.to_lowercase().contains("run");
        (!is_its_own_clause).then_some(place)
    }

    /// Said before a command, in the sentence that `within` runs from to the command.
    pub(super) fn before(condition: &str, within: Range<usize>) -> Option<Self> {
        let text = condition[within].trim_end_matches('`');
        let opens_its_clause = |place: &Self| {
            let lead = text[..text.len() - place.words.len()].trim_end();
            lead.is_empty() || lead.ends_with([',', ';', ':']) || place.words.to_lowercase().starts_with("cd")
        };
        Self::read(&BEFORE, text, true).filter(opens_its_clause).or_else(|| Self::read(&OPENING, text, false))
    }
}
