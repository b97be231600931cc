//! `edit_file`

use std::sync::Arc;

use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    files::{self, Before},
    near_miss,
};
use crate::{
    agent::{Context, Effect, Tool, ToolResult},
    protocol::ToolOutput,
};

const MOST_LINES_NAMED: usize = 20;

pub struct EditFile;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    path: String,
    old_text: String,
    new_text: String,
    #[serde(default)]
    replace_all: bool,
}

impl Tool for EditFile {
    type Input = Input;
    const NAME: &'static str = "edit_file";
    const DESCRIPTION: &'static str = "Replace exact text, which must match once unless replace_all.";
    const LONG_INPUT: bool = true;

    fn effect(&self, input: Input) -> Effect {
        Effect::Write(input.path)
    }

    async fn run(&self, input: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        files::refuse_mask(&input.new_text)?;
        let path = input.path.clone();
        let edit = move |before: Before<'_>| match before {
            Before::Missing => Err("there is no such file; create it with write_file".into()),
            Before::Known(file) | Before::NeverSeen(file) | Before::ChangedUnseen(file) => {
                files::in_its_encoding(file, |text| replace(text, &input.old_text, &input.new_text, input.replace_all))
            }
        };
        let content = format!("Edited {path}.");
        Ok(ToolOutput { content, ..files::rewrite(path, context, edit).await? })
    }
}

/// Matches with line ends set aside, and leaves every byte outside the matches as it was.
fn replace(file: &[u8], old: &str, new: &str, all: bool) -> Result<Vec<u8>, String> {
    let old = old.replace("\r\n", "\n");
    let new = new.replace("\r\n", "\n");
    if old.is_empty() {
        return Err("old_text is empty; give the text to replace".into());
    }
    if !new.is_ascii()
        && str::from_utf8(file).is_err()
        && String::from_utf8_lossy(file).chars().all(|c| c.is_ascii() || c == char::REPLACEMENT_CHARACTER)
    {
        return Err("it isn't UTF-8, so this would mix two encodings; keep to ASCII, or use bash and iconv".into());
    }
    // The file with LF ends, and where in it each CR was taken out.
    let mut plain = Vec::with_capacity(file.len());
    let mut removed = Vec::new();
    let mut copied = 0;
    for at in memmem::find_iter(file, b"\r\n") {
        plain.extend_from_slice(&file[copied..at]);
        removed.push(plain.len());
        copied = at + 1;
    }
    plain.extend_from_slice(&file[copied..]);
    let original = |at: usize| at + removed.partition_point(|&cr| cr < at);

    let matches: Vec<_> = memmem::find_iter(&plain, &old).collect();
    let overlapping = matches.first().is_some_and(|&at| memmem::find(&plain[at + 1..], old.as_bytes()).is_some());
    match matches.len() {
        0 => {
            let hint = near_miss::describe(&String::from_utf8_lossy(&plain), &old);
            return Err(format!(
                "old_text has 0 matches{}",
                hint.map_or("; read the file and copy the text exactly".into(), |hint| format!(". {hint}"))
            ));
        }
        count if overlapping && !all => {
            let line_of = |at: &usize| (memchr::memchr_iter(b'\n', &plain[..*at]).count() + 1).to_string();
            let lines: Vec<_> = matches.iter().take(MOST_LINES_NAMED).map(line_of).collect();
            let more = if count > lines.len() { ", …" } else { "" };
            return Err(format!(
                "old_text has {} matches, at lines {}{more}; add surrounding lines, or set replace_all",
                count.max(2),
                lines.join(", ")
            ));
        }
        _ => {}
    }
    if matches.len().saturating_mul(new.len()) as u64 > files::LARGEST_EDIT {
        return Err(format!("{} replacements would make it over {} MiB", matches.len(), files::LARGEST_EDIT >> 20));
    }
    let mut edited = Vec::with_capacity(file.len());
    let mut copied = 0;
    let with_crlf = new.replace('\n', "\r\n");
    for at in matches {
        // The line end inside the match, else that of its line, else the one before.
        let line_end =
            || memchr::memchr(b'\n', &plain[at..]).map(|ahead| at + ahead).or_else(|| memchr::memrchr(b'\n', &plain));
        let is_crlf = with_crlf != new
            && !removed.is_empty()
            && line_end().is_some_and(|end| removed.binary_search(&end).is_ok());
        edited.extend_from_slice(&file[copied..original(at)]);
        edited.extend_from_slice(if is_crlf { &with_crlf } else { &new }.as_bytes());
        copied = original(at + old.len());
    }
    edited.extend_from_slice(&file[copied..]);
    Ok(edited)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn mixed_line_ends_and_foreign_bytes_stay() {
        let file = b"\xff a\nb\r\nc\r\nd\n";
        assert_eq!(replace(file, "b\nc", "1\n2", false).unwrap(), b"\xff a\n1\r\n2\r\nd\n");
        assert_eq!(replace(file, "a", "1\n2", false).unwrap(), b"\xff 1\n2\nb\r\nc\r\nd\n");
        assert!(replace(b"aaa", "aa", "b", false).unwrap_err().contains("2 matches"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]
        #[test]
        fn a_crlf_file_is_edited_like_its_lf_twin(text in "[ab\n]{0,20}\n", old in "[ab\n]{1,3}", new in "[c\n]{0,3}") {
            let crlf = |text: &str| text.replace('\n', "\r\n").into_bytes();
            let expected = text.contains(&old).then(|| crlf(&text.replace(&old, &new)));
            prop_assert_eq!(replace(&crlf(&text), &old, &new, true).ok(), expected);
        }
    }
}
