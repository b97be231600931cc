//! The state of the permission modal. Typing must never answer it.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent};
use goalgate::protocol::{Answer, Question};
use ratatui::text::Line;

use super::{input::Input, keys::typed};

const QUIET: Duration = Duration::from_millis(500);
const QUIET_WITH_DRAFT: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Asking,
    /// The rule that `a` would add is on show.
    ConfirmingRule,
    /// The input holds a note to go with a refusal.
    WritingNote,
}

pub struct Asking {
    pub question: Question,
    pub stage: Stage,
    pub scroll: usize,
    pub asked: Instant,
    /// The subject's lines, and the width and stage that they are for.
    pub laid_out: Option<((usize, Stage), Vec<Line<'static>>)>,
    /// When it was first drawn or last disturbed; `None` until it is on screen.
    pub quiet_since: Option<Instant>,
}

pub enum Taken {
    Answer(Answer),
    /// The modal used the key.
    Used,
    /// The key is for the draft.
    Passed,
}

impl Asking {
    pub fn new(question: Question, now: Instant) -> Self {
        Self { question, stage: Stage::Asking, scroll: 0, asked: now, laid_out: None, quiet_since: None }
    }

    pub fn armed_at(&self, input: &Input) -> Option<Instant> {
        self.quiet_since.map(|since| since + if input.is_empty() { QUIET } else { QUIET_WITH_DRAFT })
    }

    pub fn is_armed(&self, input: &Input, now: Instant) -> bool {
        self.armed_at(input).is_some_and(|at| now >= at)
    }

    pub fn disarm(&mut self, now: Instant) {
        self.quiet_since = self.quiet_since.map(|_| now);
    }

    pub fn key(&mut self, key: KeyEvent, input: &mut Input, now: Instant) -> Taken {
        let armed = self.is_armed(input, now);
        let letter = typed(key).map(|c| c.to_ascii_lowercase());
        let is_enter = key.code == KeyCode::Enter && key.modifiers.is_empty();
        match (self.stage, key.code, letter) {
            (_, KeyCode::Up, _) => self.scroll = self.scroll.saturating_sub(1),
            (_, KeyCode::PageUp, _) => self.scroll = self.scroll.saturating_sub(10),
            (_, KeyCode::Down, _) => self.scroll += 1,
            (_, KeyCode::PageDown, _) => self.scroll += 10,
            (Stage::WritingNote, ..) if is_enter => return Taken::Answer(Answer::No(input.take())),
            (Stage::WritingNote | Stage::ConfirmingRule, KeyCode::Esc, _) => self.stage = Stage::Asking,
            (Stage::ConfirmingRule, _, Some('y')) if armed => return Taken::Answer(Answer::Always),
            (Stage::Asking, _, Some('y')) if armed => return Taken::Answer(Answer::Yes),
            (Stage::Asking | Stage::ConfirmingRule, ..)
                if armed && (is_enter || key.code == KeyCode::Esc || letter == Some('n')) =>
            {
                return Taken::Answer(Answer::No(String::new()));
            }
            (Stage::Asking, KeyCode::Tab, _) if armed => self.stage = Stage::WritingNote,
            (Stage::Asking, _, Some('a')) if armed && self.question.rule.is_some() => {
                self.stage = Stage::ConfirmingRule;
                self.disarm(now);
            }
            (stage, ..) => {
                // The `a` was the start of a word after all.
                if stage == Stage::ConfirmingRule && letter.is_some() {
                    self.stage = Stage::Asking;
                    input.paste("a");
                }
                self.disarm(now);
                return Taken::Passed;
            }
        }
        Taken::Used
    }
}
