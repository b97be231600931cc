//! Scrolling and searching. A position is a cell and a line in it, so nothing off screen is ever laid out.

use std::{mem, ops::Range, time::Instant};

use ratatui::{
    buffer::{Buffer, CellWidth},
    layout::Rect,
};

use super::{
    Transcript,
    cell::{Content, Look},
    tool::Fold,
};
use crate::tui::{
    render::{self, FileHeading},
    theme,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub cell: usize,
    pub line: usize,
}

#[derive(Default)]
pub struct View {
    /// `None` while following the end.
    pub held: Option<Position>,
    pub fold: Fold,
    /// How the last frame was drawn, its height, and the cells that were in it.
    pub last: Option<(Look, usize)>,
    pub shown: Range<usize>,
    pub found: Option<Position>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Toward {
    Older,
    Newer,
}

impl Transcript {
    fn height_of(&mut self, cell: usize, look: Look) -> usize {
        self.cells.get_mut(cell).map_or(0, |cell| cell.lines(look).len())
    }

    fn back(&mut self, mut from: Position, mut lines: usize, look: Look) -> Position {
        while lines > from.line && from.cell > 0 {
            lines -= from.line;
            from = Position { cell: from.cell - 1, line: self.height_of(from.cell - 1, look) };
        }
        Position { line: from.line.saturating_sub(lines), ..from }
    }

    fn forward(&mut self, mut from: Position, lines: usize, look: Look) -> Position {
        from.line += lines;
        while from.cell < self.cells.len() && from.line >= self.height_of(from.cell, look) {
            from = Position { cell: from.cell + 1, line: from.line - self.height_of(from.cell, look) };
        }
        from
    }

    fn top(&mut self, look: Look, height: usize) -> Position {
        self.view.held.unwrap_or_else(|| self.back(Position { cell: self.cells.len(), line: 0 }, height, look))
    }

    pub fn is_following(&self) -> bool {
        self.view.held.is_none()
    }

    pub fn page(&self) -> usize {
        self.view.last.map_or(1, |(_, height)| height.saturating_sub(2).max(1))
    }

    pub fn scroll(&mut self, toward: Toward, lines: usize) {
        let Some((look, height)) = self.view.last else { return };
        let top = self.top(look, height);
        let top = if toward == Toward::Older { self.back(top, lines, look) } else { self.forward(top, lines, look) };
        self.hold(top, look, height);
    }

    /// Holds the view at `top`, unless that already shows the end.
    fn hold(&mut self, top: Position, look: Look, height: usize) {
        self.view.held = (self.forward(top, height, look).cell < self.cells.len()).then_some(top);
    }

    pub fn scroll_to_start(&mut self) {
        if let Some((look, height)) = self.view.last {
            self.hold(Position::default(), look, height);
        }
    }

    /// Each file of the diffs that it holds, with the cell where that starts.
    fn file_starts(&self) -> impl DoubleEndedIterator<Item = (usize, &FileHeading)> {
        self.cells.iter().enumerate().filter_map(|(at, cell)| match &cell.content {
            Content::Diff(piece) => Some((at, piece.heading.as_ref()?)),
            _ => None,
        })
    }

    /// Those files, and which of them is at the top of the view.
    pub fn files(&self) -> (Vec<FileHeading>, usize) {
        let top = self.view.held.map_or(self.view.shown.start, |top| top.cell);
        let begun = self.file_starts().filter(|(at, _)| *at <= top).count();
        (self.file_starts().map(|(_, file)| file.clone()).collect(), begun.saturating_sub(1))
    }

    pub fn jump_to_file(&mut self, toward: Toward) {
        let top = self.view.held.unwrap_or(Position { cell: self.view.shown.start, line: 0 });
        let mut starts = self.file_starts().map(|(cell, _)| Position { cell, line: 0 });
        let next = match toward {
            Toward::Older => starts.rfind(|start| *start < top).or(Some(Position::default())),
            Toward::Newer => starts.find(|start| *start > top),
        };
        drop(starts);
        self.view.held = next.or(self.view.held);
    }

    pub fn follow(&mut self) {
        self.view.held = None;
    }

    pub fn toggle_details(&mut self) {
        self.view.fold = match self.view.fold {
            Fold::Folded => Fold::Open,
            Fold::Open => Fold::Folded,
        };
    }

    pub fn forget_search(&mut self) {
        self.view.found = None;
    }

    /// Brings the next line that holds `needle`, in any case, into view. It looks inside folded results too.
    pub fn find(&mut self, needle: &str, toward: Toward) -> bool {
        let Some((look, height)) = self.view.last else { return false };
        let needle = needle.to_lowercase();
        let from = self.view.found.unwrap_or(Position { cell: self.cells.len(), line: 0 });
        let cells: Box<dyn Iterator<Item = usize>> = match toward {
            Toward::Older => Box::new((0..self.cells.len().min(from.cell + 1)).rev()),
            Toward::Newer => Box::new(from.cell..self.cells.len()),
        };
        for at in cells {
            let mut hits = self.cells[at].reveal(&needle, look).into_iter().map(|line| Position { cell: at, line });
            let hit = match toward {
                Toward::Older => hits.rfind(|hit| *hit < from),
                Toward::Newer => hits.find(|hit| *hit > from),
            };
            if let Some(hit) = hit {
                let top = self.back(hit, height / 2, look);
                self.hold(top, look, height);
                self.view.found = Some(hit);
                return true;
            }
        }
        false
    }

    pub fn draw(&mut self, area: Rect, buffer: &mut Buffer, now: Instant, needle: &str) {
        let look = Look { width: area.width.into(), fold: self.view.fold, now };
        let height = usize::from(area.height);
        let top = self.top(look, height);
        let mut rest = area;
        let mut at = top.cell;
        while rest.height > 0
            && let Some(cell) = self.cells.get_mut(at)
        {
            let lines = cell.lines(look);
            let lines = &lines[if at == top.cell { top.line.min(lines.len()) } else { 0 }..];
            render::draw(lines, rest, buffer);
            let drawn = rest.height.min(lines.len().try_into().unwrap_or(u16::MAX));
            rest.y += drawn;
            rest.height -= drawn;
            at += 1;
        }
        // Only what is on screen keeps its layout.
        let shown_before = mem::replace(&mut self.view.shown, top.cell..at);
        for gone in shown_before.filter(|cell| !self.view.shown.contains(cell)) {
            if let Some(cell) = self.cells.get_mut(gone) {
                cell.forget_layout();
            }
        }
        self.view.last = Some((look, height));
        if !needle.is_empty() {
            mark_matches(area, buffer, needle);
        }
    }
}

fn mark_matches(area: Rect, buffer: &mut Buffer, needle: &str) {
    let needle = needle.to_lowercase();
    for y in area.top()..area.bottom() {
        let mut text = String::new();
        let mut columns = Vec::new();
        let mut x = area.left();
        while x < area.right()
            && let Some(cell) = buffer.cell((x, y))
        {
            text += &cell.symbol().to_lowercase();
            columns.resize(text.len(), x);
            x += cell.symbol().cell_width().max(1);
        }
        for (at, found) in text.match_indices(&needle) {
            for &x in &columns[at..at + found.len()] {
                buffer[(x, y)].set_style(theme::SELECTED.not_dim());
            }
        }
    }
}
