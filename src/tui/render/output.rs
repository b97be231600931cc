//! Diffs and command output to rows.

use std::sync::LazyLock;

use ansi_to_tui::IntoText;
use goalgate::text;
use ratatui::{
    style::Modifier,
    text::{Span, Text},
};
use regex_lite::{Captures, Regex};

use super::{Row, Spans, span};
use crate::tui::theme::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN};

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

/// Lines added and removed, in a diff that has no file headers.
pub fn diff_counts(diff: &str) -> (usize, usize) {
    let count = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
    (count('+'), count('-'))
}

pub fn diff(unified: &str) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut in_header = false;
    for line in unified.lines() {
        if let Some(paths) = line.strip_prefix("diff --git ") {
            in_header = true;
            if !rows.is_empty() {
                rows.push(Row::blank());
            }
            rows.push(Row::of(vec![span(paths.rsplit_once(" b/").map_or(paths, |(_, path)| path), BOLD)]));
        } else if line.starts_with("@@") {
            in_header = false;
            rows.push(Row::cut(vec![span(line, ACCENT.dim())]));
        } else if in_header {
            let is_noise =
                ["index ", "--- ", "+++ ", "similarity ", "rename to "].iter().any(|start| line.starts_with(start));
            if !is_noise {
                rows.push(Row::of(vec![span(line, DIM)]));
            }
        } else {
            let (sign, rest) = line.split_at_checked(1).filter(|(sign, _)| "+- ".contains(sign)).unwrap_or((" ", line));
            let style = match sign {
                "+" => GOOD,
                "-" => BAD,
                _ => DIM,
            };
            rows.push(Row::led(span(format!("{sign} "), style), vec![span(rest, style)]));
        }
    }
    rows
}
