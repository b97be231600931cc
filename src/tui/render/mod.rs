//! Text to styled rows, which don't depend on the width, and rows to lines, which do.
//!
//! All foreign text reaches the screen through [`layout`], which is where control characters are made harmless.

mod diff;
mod highlight;
mod markdown;
mod output;
mod table;
mod wrap;

pub use diff::{DiffPiece, FileHeading, line_counts, split_diff};
pub use markdown::{Code, code_blocks, markdown};
pub use output::terminal_output;
use ratatui::{
    buffer::Buffer,
    layout::Rect,
    style::Style,
    text::{Line, Span},
};
pub use wrap::{fit, width_of, wrap};

use super::theme::DIM;

pub type Spans = Vec<Span<'static>>;

pub enum Row {
    /// Wrapped, with `lead` before the first line and `hang` before the others.
    Text {
        lead: Spans,
        hang: Spans,
        body: Spans,
    },
    /// One line: the left is cut to make room for the right.
    Split {
        left: Spans,
        right: Spans,
    },
    /// Cells by row; the first row is the heading.
    Table(Vec<Vec<Spans>>),
    Rule,
}

impl Row {
    pub fn blank() -> Self {
        Self::of(Vec::new())
    }

    pub fn of(body: Spans) -> Self {
        Self::Text { lead: Vec::new(), hang: Vec::new(), body }
    }

    /// Led by `lead`, with later lines lined up under the body.
    pub fn led(lead: Span<'static>, body: Spans) -> Self {
        Self::Text { hang: vec![Span::raw(" ".repeat(lead.width()))], lead: vec![lead], body }
    }

    pub fn split(left: Spans, right: impl IntoIterator<Item = Span<'static>>) -> Self {
        Self::Split { left, right: right.into_iter().collect() }
    }

    pub fn cut(left: Spans) -> Self {
        Self::split(left, None)
    }

    /// Cut, where it would have been wrapped.
    pub fn on_one_line(self) -> Self {
        match self {
            Self::Text { lead, body, .. } => Self::cut([lead, body].concat()),
            other => other,
        }
    }

    pub fn draw(self, area: Rect, buffer: &mut Buffer) {
        draw_rows(&[self], area, buffer);
    }

    fn inside(mut self, margin: &Span<'static>) -> Self {
        match &mut self {
            Self::Text { lead, hang, .. } => {
                lead.insert(0, margin.clone());
                hang.insert(0, margin.clone());
            }
            Self::Split { left, .. } => left.insert(0, margin.clone()),
            Self::Table(_) | Self::Rule => {}
        }
        self
    }
}

pub fn span(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

/// A row for each line of `text`.
pub fn plain(text: &str, style: Style) -> Vec<Row> {
    text.lines().map(|line| Row::of(vec![span(line, style)])).collect()
}

/// The rows with `margin` before every line.
pub fn indented(rows: impl IntoIterator<Item = Row>, margin: &Span<'static>) -> Vec<Row> {
    rows.into_iter().map(|row| row.inside(margin)).collect()
}

pub fn layout(rows: &[Row], width: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::with_capacity(rows.len());
    for row in rows {
        match row {
            Row::Text { lead, hang, body } => lines.extend(wrap(lead, hang, body, width)),
            Row::Split { left, right } => {
                let right = fit(right, width / 2);
                let room = width - width_of(&right);
                let left = fit(left, room.saturating_sub(usize::from(!right.is_empty())));
                let gap = Span::raw(" ".repeat(room - width_of(&left)));
                lines.push([left, vec![gap], right].concat().into());
            }
            Row::Table(cells) => lines.extend(table::layout(cells, width)),
            Row::Rule => lines.push(Line::styled("─".repeat(width), DIM)),
        }
    }
    lines
}

/// Draws lines from the top of `area`, as many as fit.
pub fn draw<'a>(lines: impl IntoIterator<Item = &'a Line<'static>>, area: Rect, buffer: &mut Buffer) {
    let area = area.intersection(buffer.area);
    for (line, y) in lines.into_iter().zip(area.top()..area.bottom()) {
        buffer.set_line(area.x, y, line, area.width);
    }
}

pub fn draw_rows(rows: &[Row], area: Rect, buffer: &mut Buffer) {
    draw(&layout(rows, area.width.into()), area, buffer);
}
