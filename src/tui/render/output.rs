//! Command output to rows.

use std::sync::LazyLock;

use ansi_to_tui::IntoText;
use goalgate::text;
use ratatui::{
    style::Modifier,
    text::{Span, Text},
};
use regex_lite::{Captures, Regex};

use super::{Spans, span};
use crate::tui::theme::PLAIN;

static COLOUR_CODE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"␛(\[[0-9;]*m)|␛\[[0-2]?K|␛\(B").ok());

/// A command's output in its own colours. Every other escape code stays visible text.
pub fn terminal_output(output: &str) -> Vec<Spans> {
    // A progress bar redraws its line after a carriage return, and only the last drawing counts.
    let lines: Vec<_> =
        output.lines().map(|line| line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default()).collect();
    let inert = text::printable(&lines.join("\n")).into_owned();
    let Some(coloured) = with_colours(&inert) else {
        return inert.lines().map(|line| vec![span(line, PLAIN)]).collect();
    };
    let legible = |part: Span<'_>| {
        span(part.content, part.style.remove_modifier(Modifier::HIDDEN | Modifier::SLOW_BLINK | Modifier::RAPID_BLINK))
    };
    coloured.lines.into_iter().map(|line| line.spans.into_iter().map(legible).collect()).collect()
}

/// Reads the colour codes that `printable` made into pictures. `None` if there is nothing to read.
fn with_colours(inert: &str) -> Option<Text<'static>> {
    if !inert.contains('␛') {
        return None;
    }
    let restore = |found: &Captures<'_>| found.get(1).map_or(String::new(), |code| format!("\x1b{}", code.as_str()));
    COLOUR_CODE.as_ref()?.replace_all(inert, restore).as_bytes().into_text().ok()
}
