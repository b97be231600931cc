//! The text area, with history and folded pastes. Nothing else touches the text area's crate.

use crossterm::event::{KeyCode, KeyEvent};
use goalgate::text;
use ratatui::{
    Frame,
    buffer::Buffer,
    layout::{Position, Rect},
    widgets::Widget,
};
use tui_textarea::{CursorMove, TextArea, WrapMode};
use unicode_segmentation::UnicodeSegmentation;

use super::{
    keys::is_ctrl,
    render::{Row, span},
    theme,
    transcript::Toward,
};

/// The text area lays all of its text out at each key, so a longer paste is kept beside it.
const LONGEST_SHOWN_PASTE: usize = 4000;
const TALLEST: u16 = 8;

pub struct Input {
    area: TextArea<'static>,
    /// Each folded paste's label and text.
    pastes: Vec<(String, String)>,
    history: Vec<String>,
    /// The entry being shown, and the draft that it replaced.
    browsing: Option<(usize, String)>,
}

impl Input {
    pub fn new(placeholder: &str) -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(theme::PLAIN);
        area.set_cursor_style(theme::PLAIN);
        area.set_placeholder_text(placeholder);
        area.set_placeholder_style(theme::DIM);
        Self { area, pastes: Vec::new(), history: Vec::new(), browsing: None }
    }

    pub fn masked(mut self) -> Self {
        self.area.set_mask_char('•');
        self
    }

    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    /// With folded pastes unfolded.
    pub fn text(&self) -> String {
        self.pastes.iter().fold(self.area.lines().join("\n"), |text, (label, paste)| text.replacen(label, paste, 1))
    }

    pub fn set(&mut self, text: &str) {
        self.area.clear();
        self.area.set_yank_text("");
        self.pastes.clear();
        self.paste(text);
    }

    /// Empties the input, and keeps what it held in the history.
    pub fn take(&mut self) -> String {
        let text = self.text();
        self.remember(&text);
        self.set("");
        text
    }

    pub fn remember(&mut self, text: &str) {
        self.browsing = None;
        if !text.trim().is_empty() && self.history.last().is_none_or(|last| last != text) {
            self.history.push(text.to_owned());
        }
    }

    pub fn paste(&mut self, pasted: &str) {
        let pasted = text::with_lf(pasted);
        if pasted.len() > LONGEST_SHOWN_PASTE {
            let label = format!("[paste {}: {}]", self.pastes.len() + 1, text::count(pasted.lines().count(), "line"));
            self.area.insert_str(&label);
            self.pastes.push((label, pasted));
        } else {
            self.area.insert_str(text::printable(&pasted));
        }
    }

    /// The caret's line, up to the caret.
    pub fn before_caret(&self) -> &str {
        let caret = self.area.cursor();
        self.area.lines().get(caret.0).map_or("", |line| text::head(line, caret.1))
    }

    /// The text, if it is one line with the caret at its end.
    pub fn single_line(&self) -> Option<&str> {
        Some(self.before_caret()).filter(|before| matches!(self.area.lines(), [line] if line == before))
    }

    pub fn replace_before_caret(&mut self, characters: usize, with: &str) {
        for _ in 0..characters {
            self.area.delete_char();
        }
        self.paste(with);
    }

    /// Three of readline's keys have other jobs too. They are readline's wherever that would do something.
    pub fn claims(&self, key: KeyEvent) -> bool {
        let line = self.area.lines().get(self.area.cursor().0);
        let is_within_line = line.is_some_and(|line| line != self.before_caret());
        ((is_ctrl(key, 'e') || is_ctrl(key, 'f')) && is_within_line)
            || (is_ctrl(key, 'y') && !self.area.yank_text().is_empty())
    }

    /// As readline's Ctrl+W, which stops only at a space.
    fn kill_word(&mut self) {
        let before = self.before_caret();
        let word = before[before.trim_end().rfind(' ').map_or(0, |space| space + 1)..].to_owned();
        self.replace_before_caret(word.chars().count(), "");
        self.area.set_yank_text(word);
    }

    pub fn key(&mut self, key: KeyEvent) {
        let caret = self.area.cursor();
        match key.code {
            _ if is_ctrl(key, 'u') && caret.1 > 0 => drop(self.area.delete_line_by_head()),
            _ if is_ctrl(key, 'u') => {}
            _ if is_ctrl(key, 'w') => self.kill_word(),
            // A terminal sends Ctrl+_ as this.
            _ if is_ctrl(key, '7') => drop(self.area.undo()),
            _ if is_ctrl(key, 'p') => self.key(KeyCode::Up.into()),
            _ if is_ctrl(key, 'n') => self.key(KeyCode::Down.into()),
            // The text area would delete one code point, and leave half an emoji.
            KeyCode::Backspace if key.modifiers.is_empty() && !self.area.is_selecting() => {
                let last =
                    self.before_caret().graphemes(true).next_back().map_or(1, |grapheme| grapheme.chars().count());
                self.replace_before_caret(last, "");
            }
            KeyCode::Up | KeyCode::Down => {
                let toward = if key.code == KeyCode::Up { Toward::Older } else { Toward::Newer };
                self.area.move_cursor(if toward == Toward::Older { CursorMove::Up } else { CursorMove::Down });
                if self.area.cursor() == caret {
                    self.browse(toward);
                }
            }
            KeyCode::Char(c) if c.is_control() => {}
            _ => {
                self.area.input(key);
            }
        }
    }

    fn browse(&mut self, toward: Toward) {
        let (at, draft) = self.browsing.take().unwrap_or_else(|| (self.history.len(), self.text()));
        let next = match toward {
            Toward::Older => at.saturating_sub(1),
            Toward::Newer => (at + 1).min(self.history.len()),
        };
        if next != at {
            self.set(&self.history.get(next).unwrap_or(&draft).clone());
        }
        self.browsing = (next < self.history.len()).then_some((next, draft));
    }

    /// The text area can't say how tall it would be, so a copy is drawn and asked where its end is.
    pub fn height(&self, width: u16) -> u16 {
        let lines = self.area.lines();
        let area = Rect::new(0, 0, width.saturating_sub(1).max(2), 1);
        if lines.len() >= TALLEST.into() || lines.iter().all(|line| line.len() < area.width.into()) {
            return lines.len().min(TALLEST.into()) as u16;
        }
        let mut copy = TextArea::new(lines.to_vec());
        copy.set_wrap_mode(self.area.wrap_mode());
        copy.render(area, &mut Buffer::empty(area));
        copy.move_cursor(CursorMove::Jump(u16::MAX, u16::MAX));
        (copy.screen_cursor().row + 1).min(TALLEST.into()) as u16
    }

    /// The real cursor goes to the caret, where an input method shows its candidates.
    pub fn draw(&self, frame: &mut Frame<'_>, area: Rect, has_focus: bool) {
        if area.width < 3 || area.height == 0 {
            return;
        }
        if self.is_empty() {
            Row::cut(vec![span(self.area.placeholder_text(), theme::DIM)]).draw(area, frame.buffer_mut());
        } else {
            // The last column is for a caret at the end of a full line.
            frame.render_widget(&self.area, Rect { width: area.width - 1, ..area });
        }
        if has_focus {
            let caret = self.area.screen_cursor();
            let top = if self.is_empty() { 0 } else { self.area.scroll_offset().0 };
            let within = |at: usize, size: u16| at.min(usize::from(size - 1)) as u16;
            frame.set_cursor_position(Position::new(
                area.x + within(caret.col, area.width),
                area.y + within(caret.row.saturating_sub(top.into()), area.height),
            ));
        }
    }
}
