//! Drawing: a file a pane. It reads the state, and changes only what it caches.

mod bars;
mod help;
mod menu;
mod modal;
mod panel;
mod rounds;
mod team;

use std::time::Instant;

pub use bars::hints;
use goalgate::text;
use ratatui::{
    Frame,
    buffer::{Buffer, CellWidth},
    layout::{Margin, Rect},
    text::Line,
    widgets::{Block, Clear, Widget},
};

use super::{
    app::{App, View},
    render::{self, Row, span},
    theme::{self, ACCENT, BAD, DIM, PLAIN},
};

/// Narrower than this, the goal panel is a strip above the transcript.
const WIDE: u16 = 100;

/// Takes rows off the top of `area`, as many as there are.
pub fn take_top(area: &mut Rect, rows: u16) -> Rect {
    let taken = Rect { height: rows.min(area.height), ..*area };
    area.y += taken.height;
    area.height -= taken.height;
    taken
}

pub fn take_bottom(area: &mut Rect, rows: u16) -> Rect {
    let height = rows.min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

pub fn take_left(area: &mut Rect, columns: u16) -> Rect {
    let taken = Rect { width: columns.min(area.width), ..*area };
    area.x += taken.width;
    area.width -= taken.width;
    taken
}

pub fn take_right(area: &mut Rect, columns: u16) -> Rect {
    let width = columns.min(area.width);
    area.width -= width;
    Rect { x: area.right(), width, ..*area }
}

/// As many items as there is room for, scrolled so that the selected one is among them, and whether each is that one.
pub fn in_view<T>(items: impl IntoIterator<Item = T>, selected: usize, room: usize) -> impl Iterator<Item = (T, bool)> {
    let first = (selected + 1).saturating_sub(room);
    items.into_iter().enumerate().skip(first).take(room).map(move |(at, item)| (item, at == selected))
}

/// Draws a quiet frame with a title, and returns the room inside it.
fn titled(title: &str, area: Rect, buffer: &mut Buffer) -> Rect {
    framed(theme::frame(DIM).title(theme::title(text::printable(title), PLAIN)), area, buffer)
}

/// Keeps `scroll` within the lines, and has the frame say which are shown if some aren't, and the keys for the rest.
fn scrolled(frame: Block<'static>, keys: &str, scroll: &mut usize, shown: usize, lines: usize) -> Block<'static> {
    *scroll = (*scroll).min(lines.saturating_sub(shown));
    if shown >= lines {
        return frame;
    }
    frame.title_bottom(
        Line::from(format!(" {keys} lines {}–{} of {lines} ", *scroll + 1, *scroll + shown)).right_aligned(),
    )
}

/// Draws a frame, and returns the room inside it.
pub fn framed(block: Block<'_>, area: Rect, buffer: &mut Buffer) -> Rect {
    let inside = block.inner(area);
    block.render(area, buffer);
    inside.intersection(area)
}

pub fn clear(area: Rect, buffer: &mut Buffer) {
    // A wide character just left of the area would spill onto its border.
    for y in area.top()..area.bottom() {
        if let Some(x) = area.x.checked_sub(1)
            && let Some(cell) = buffer.cell_mut((x, y))
            && cell.symbol().cell_width() > 1
        {
            cell.set_symbol(" ");
        }
    }
    Clear.render(area, buffer);
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame<'_>, now: Instant) {
        let mut body = frame.area();
        let has_bars = body.height >= 10;
        let input_rows = self.input.height(body.width.saturating_sub(4)).min(body.height / 3).max(1);
        let header = take_top(&mut body, has_bars.into());
        let footer = take_bottom(&mut body, has_bars.into());
        let input = take_bottom(&mut body, input_rows + if has_bars { 2 } else { 0 });
        let buffer = frame.buffer_mut();
        bars::header(self, header, buffer);
        bars::footer(self, footer, buffer, now);

        match &mut self.view {
            View::Help { scroll } => help::draw(&self.keys, &self.menu.extensions, scroll, body, buffer),
            View::Rounds(view) => rounds::draw(view, &self.summary, body, buffer, now),
            &mut View::Team(mut view) => {
                team::draw(self, &mut view, body, buffer, now);
                self.view = View::Team(view);
            }
            View::Main | View::Search { .. } => {
                if body.width >= WIDE {
                    let width = (body.width / 3).clamp(38, 56);
                    panel::side::draw(self, take_right(&mut body, width), buffer, now);
                } else if self.asking.is_none() || body.height >= 16 {
                    panel::strip::draw(self, &mut body, buffer, now);
                }
                modal::draw(self, &mut body, buffer, now);
                self.draw_conversation(body.inner(Margin::new(1, 0)), buffer, now);
            }
        }
        if self.asking.is_none() && matches!(self.view, View::Main) {
            menu::draw(&self.menu, body, buffer);
        }
        self.draw_input(frame, input, has_bars);
    }

    fn draw_conversation(&mut self, mut area: Rect, buffer: &mut Buffer, now: Instant) {
        let waiting = self.queued.iter().rev().take(3).rev();
        let row = |text| Row::split(vec![span(format!("› {}", text::brief(text, 200)), DIM)], [span("queued", DIM)]);
        let rows: Vec<_> = waiting.map(String::as_str).map(row).collect();
        render::draw_rows(&rows, take_bottom(&mut area, rows.len() as u16), buffer);
        if self.transcript.is_empty() {
            return help::welcome(area, buffer);
        }
        let needle = if let View::Search { needle, .. } = &self.view { needle.as_str() } else { "" };
        self.transcript.draw(area, buffer, now, needle);
    }

    fn draw_input(&self, frame: &mut Frame<'_>, area: Rect, has_frame: bool) {
        let is_typing = matches!(self.view, View::Main | View::Search { .. });
        let inside = if has_frame {
            framed(theme::frame(if is_typing && self.asking.is_none() { PLAIN } else { DIM }), area, frame.buffer_mut())
        } else {
            area
        };
        let View::Search { needle, missed } = &self.view else { return self.input.draw(frame, inside, is_typing) };
        let left = vec![span("Search: ", ACCENT), span(needle, PLAIN)];
        let typed = render::width_of(&left).min(inside.width.saturating_sub(1).into());
        let caret = inside.x + typed as u16;
        Row::split(left, missed.then(|| span("no more matches", BAD))).draw(inside, frame.buffer_mut());
        frame.set_cursor_position((caret, inside.y));
    }
}
