//! Wraps and cuts styled text by the cells that it takes.

use goalgate::text;
use ratatui::{
    buffer::CellWidth,
    style::Style,
    text::{Line, Span},
};
use unicode_segmentation::UnicodeSegmentation;

use super::Spans;

fn clean(span: &Span<'_>) -> String {
    text::printable(&span.content).replace('\t', "    ").replace('\n', " ")
}

/// Each grapheme with its width. Most text is ASCII, which needs no tables.
fn cells(text: &str) -> Box<dyn Iterator<Item = (&str, usize)> + '_> {
    if text.is_ascii() {
        Box::new((0..text.len()).map(|at| (&text[at..=at], 1)))
    } else {
        Box::new(text.graphemes(true).map(|grapheme| (grapheme, grapheme.cell_width().into())))
    }
}

pub fn width_of(spans: &[Span<'_>]) -> usize {
    spans.iter().map(|span| cells(&clean(span)).map(|(_, width)| width).sum::<usize>()).sum()
}

fn push(spans: &mut Spans, text: &str, style: Style) {
    match spans.last_mut() {
        Some(last) if last.style == style => last.content.to_mut().push_str(text),
        _ => spans.push(Span::styled(text.to_owned(), style)),
    }
}

/// One line of at most `width` cells, ending in `…` if it was cut.
pub fn fit(spans: &[Span<'_>], width: usize) -> Spans {
    let Some(mut room) = width.checked_sub(usize::from(width_of(spans) > width)) else { return Vec::new() };
    let mut fitted = Vec::new();
    for span in spans {
        for (grapheme, cells) in cells(&clean(span)) {
            let Some(left) = room.checked_sub(cells) else {
                push(&mut fitted, "…", span.style);
                return fitted;
            };
            room = left;
            push(&mut fitted, grapheme, span.style);
        }
    }
    fitted
}

/// Breaks after a space or a wide character, and inside a word only if it is longer than a line.
pub fn wrap(lead: &[Span<'_>], hang: &[Span<'_>], body: &[Span<'_>], width: usize) -> Vec<Line<'static>> {
    let texts: Vec<_> = body.iter().map(clean).collect();
    let styled = texts
        .iter()
        .zip(body)
        .flat_map(|(text, span)| cells(text).map(|(grapheme, cells)| (grapheme, cells, span.style)));
    let all: Vec<_> = styled.collect();
    let mut rest = all.as_slice();
    let mut lines = Vec::new();
    while !rest.is_empty() || lines.is_empty() {
        let mut line = fit(if lines.is_empty() { lead } else { hang }, width / 2);
        let room = width - width_of(&line);
        let mut used = 0;
        let fitting = rest.iter().take_while(|(_, cells, _)| {
            used += cells;
            used <= room
        });
        let fitting = fitting.count();
        let taken = match rest.get(fitting) {
            None | Some((" ", ..)) => fitting,
            Some(_) => {
                let indent = rest.iter().take_while(|(grapheme, ..)| *grapheme == " ").count();
                let last_break =
                    rest[..fitting].iter().rposition(|(grapheme, cells, _)| *grapheme == " " || *cells > 1);
                last_break.filter(|&at| at >= indent).map_or(fitting, |at| at + 1)
            }
        };
        for (grapheme, _, style) in &rest[..taken] {
            push(&mut line, grapheme, *style);
        }
        lines.push(line.into());
        // The space at a break is dropped, and so is a character too wide for any line.
        let dropped =
            taken == 0 || (taken == fitting && rest.get(taken).is_some_and(|(grapheme, ..)| *grapheme == " "));
        rest = rest.get(taken + usize::from(dropped)..).unwrap_or_default();
    }
    lines
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]
        #[test]
        fn lines_fit_and_lose_only_spaces(text in "(a|bc| |好|👩‍💻|e\u{301}){0,40}", width in 4usize..20) {
            let lines = wrap(&[Span::raw("> ")], &[Span::raw("  ")], &[Span::raw(&text)], width);
            prop_assert!(lines.iter().all(|line| width_of(&line.spans) <= width));
            let shown: String = lines.iter().map(Line::to_string).collect();
            prop_assert_eq!(shown.replace([' ', '>'], ""), text.replace(' ', ""));
            prop_assert!(width_of(&fit(&[Span::raw(&text)], width)) <= width);
        }
    }
}
