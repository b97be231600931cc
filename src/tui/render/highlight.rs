//! Code in the terminal's own colours. The grammars load when the first code block is shown.

use std::sync::LazyLock;

use ratatui::{
    style::{Color, Style},
    text::Span,
};
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::Spans;
use crate::tui::theme::{DIM, PLAIN};

/// Grammars can take quadratic time over a minified line.
const LONGEST_LINE: usize = 400;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);

static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let colour = |colour| Style::new().fg(colour);
    let styles = [
        ("comment", DIM.italic()),
        ("string", colour(Color::Cyan)),
        ("constant", colour(Color::Cyan)),
        ("keyword.operator", PLAIN),
        ("keyword", colour(Color::Magenta)),
        ("storage", colour(Color::Magenta)),
        ("entity.name", colour(Color::LightBlue)),
        ("support", colour(Color::Cyan)),
        ("variable.function", colour(Color::LightBlue)),
        ("markup.inserted", colour(Color::Green)),
        ("markup.deleted", colour(Color::Red)),
    ];
    styles.into_iter().filter_map(|(scope, style)| Some((Scope::new(scope).ok()?, style))).collect()
});

fn style_of(stack: &ScopeStack) -> Style {
    let known = |scope: &Scope| STYLES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
    stack.as_slice().iter().rev().find_map(known).map_or(PLAIN, |(_, style)| *style)
}

/// Spans for each line. An unknown or empty language leaves the code plain.
pub fn highlight(code: &str, language: &str) -> Vec<Spans> {
    let grammar = (!language.is_empty()).then(|| GRAMMARS.find_syntax_by_token(language)).flatten();
    let mut state = grammar.map(ParseState::new);
    let mut stack = ScopeStack::new();
    let highlight_line = |line: &str| {
        let steps = state
            .as_mut()
            .filter(|_| line.len() <= LONGEST_LINE)
            .and_then(|state| state.parse_line(line, &GRAMMARS).ok());
        let mut spans = Vec::new();
        let mut start = 0;
        for (at, step) in steps.unwrap_or_default() {
            if let Some(part) = line.get(start..at).filter(|part| !part.is_empty()) {
                spans.push(Span::styled(part.to_owned(), style_of(&stack)));
                start = at;
            }
            let _ = stack.apply(&step);
        }
        spans.push(Span::styled(line[start..].to_owned(), style_of(&stack)));
        spans
    };
    code.lines().map(highlight_line).collect()
}
