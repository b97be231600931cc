//! Each round's reason, checks and diff.

use std::{iter::once, time::Instant};

use goalgate::text;
use ratatui::{buffer::Buffer, layout::Rect};

use super::{WIDE, in_view, take_left, take_top, titled};
use crate::{
    tui::{
        app::RoundsView,
        render::{self, Row, span},
        theme::{self, DIM, PLAIN, SELECTED},
    },
    view::Summary,
};

pub fn draw(view: &mut RoundsView, summary: &Summary, mut area: Rect, buffer: &mut Buffer, now: Instant) {
    let rounds = &summary.progress.rounds;
    let list = if area.width >= WIDE {
        let width = area.width / 3;
        take_left(&mut area, width)
    } else {
        take_top(&mut area, rounds.len().min(3) as u16 + 3)
    };
    let list = titled("Rounds", list, buffer);
    let start = (0, ("○", "start", DIM), "when the goal was set");
    let entries = rounds.iter().map(|round| (round.number, theme::of_status(round.status), round.reason.as_str()));
    let mut rows = Vec::new();
    for (entry, is_selected) in in_view(once(start).chain(entries), view.selected, list.height.into()) {
        let (number, (mark, word, style), reason) = entry;
        rows.push(Row::cut(vec![
            span(format!("{mark} "), style),
            span(format!("{number:>2} {word:10}"), if is_selected { SELECTED.bold() } else { PLAIN }),
            span(format!(" {}", text::brief(reason, 100)), DIM),
        ]));
    }
    render::draw_rows(&rows, list, buffer);
    let title = if view.selected == 0 { "All changes since the start" } else { "This round" };
    view.detail.draw(titled(title, area, buffer), buffer, now, "");
}
