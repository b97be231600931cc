//! A diff with its list of files, on its own or with a round's reason and checks.

use std::{iter::once, time::Instant};

use goalgate::text;
use ratatui::{buffer::Buffer, layout::Rect};

use super::{WIDE, in_view, take_left, take_top, titled};
use crate::{
    tui::{
        app::RoundsView,
        render::{self, FileHeading, Row, span},
        theme::{self, DIM, PLAIN, SELECTED, WARN},
    },
    view::Summary,
};

const LIST_WIDTH: u16 = 44;
/// The most rows of a list above the diff, and of the rounds above the files.
const NARROW_LIST: usize = 3;
const WIDE_ROUNDS: usize = 10;

pub fn draw(view: &mut RoundsView, summary: &Summary, mut area: Rect, buffer: &mut Buffer, now: Instant) {
    let (files, current) = view.detail.files();
    let is_wide = area.width >= WIDE;
    let width = (area.width / 3).min(LIST_WIDTH);
    let mut lists = if is_wide { take_left(&mut area, width) } else { Rect::default() };
    let mut room_for = |rows: usize, most: usize| {
        let height =
            if is_wide { usize::from(lists.height).min(rows + 2).min(most) } else { rows.min(NARROW_LIST) + 2 };
        take_top(if is_wide { &mut lists } else { &mut area }, height as u16)
    };
    if let Some(selected) = view.selected {
        let place =
            room_for(summary.progress.rounds.len() + 1, if files.is_empty() { usize::MAX } else { WIDE_ROUNDS + 2 });
        draw_rounds(summary, selected, place, buffer);
    }
    // On a narrow screen the rounds take the room, and the title says which file this is.
    if !files.is_empty() && (is_wide || view.selected.is_none()) {
        let tests = summary.progress.rounds.back().map_or(&[][..], |round| &round.tests_changed);
        draw_files(&files, current, tests, room_for(files.len(), usize::MAX), buffer);
    }
    let subject = match view.selected {
        None => "Changes",
        Some(0) if summary.awaits_review() => "For your review",
        Some(0) => "All changes since the start",
        Some(_) => "This round",
    };
    let place = if files.len() > 1 { format!(" · file {} of {}", current + 1, files.len()) } else { String::new() };
    view.detail.draw(titled(&format!("{subject}{place}"), area, buffer), buffer, now, "");
}

fn draw_rounds(summary: &Summary, selected: usize, area: Rect, buffer: &mut Buffer) {
    let list = titled("Rounds", area, buffer);
    let start = (0, ("○", "start", DIM), "when the goal was set");
    let entries =
        summary.progress.rounds.iter().map(|round| (round.number, theme::of_round(round), round.reason.as_str()));
    let mut rows = Vec::new();
    for (entry, is_selected) in in_view(once(start).chain(entries), selected, list.height.into()) {
        let (number, (mark, word, style), reason) = entry;
        rows.push(Row::cut(vec![
            span(format!("{mark} "), style),
            span(format!("{number:>2} {word:10}"), if is_selected { SELECTED.bold() } else { PLAIN }),
            span(format!(" {}", text::brief(reason, 100)), DIM),
        ]));
    }
    render::draw_rows(&rows, list, buffer);
}

fn draw_files(files: &[FileHeading], current: usize, tests: &[String], area: Rect, buffer: &mut Buffer) {
    let list = titled("Files", area, buffer);
    let row = |(file, is_selected): (&FileHeading, bool)| {
        let mut right = Vec::from_iter(tests.contains(&file.path).then(|| span("test ", WARN)));
        right.extend(render::line_counts(file.added, file.removed));
        let path = text::shorten_path(&file.path, usize::from(list.width).saturating_sub(render::width_of(&right) + 1));
        Row::split(vec![span(path, if is_selected { SELECTED.bold() } else { PLAIN })], right)
    };
    render::draw_rows(&in_view(files, current, list.height.into()).map(row).collect::<Vec<_>>(), list, buffer);
}
