//! Text of any length as a chain of short pieces, so that drawing or appending costs the same however long it gets.

use goalgate::text;

use crate::tui::{
    render::{self, Code, Row, span},
    theme::{ACCENT, BOLD, DIM, PLAIN},
};

/// A piece this long is cut at its next natural break.
const SHORT: usize = 1500;
/// A piece this long is cut wherever it can be.
const LONG: usize = 6000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Voice {
    User,
    Reply,
    Thinking,
    Output,
}

pub struct Prose {
    pub voice: Voice,
    pub text: String,
    /// Whether it goes on from the piece before.
    pub continues: bool,
    /// The line that opened the code block which this piece starts inside.
    fence: Option<String>,
    /// Whether it starts a new paragraph.
    spaced: bool,
    /// Whether more may be appended.
    pub is_live: bool,
}

/// Where a piece could end, and how the next would start.
struct Cut<'a> {
    at: usize,
    fence: Option<&'a str>,
    spaced: bool,
}

/// The fence that is open after `line`.
fn fence_after<'a>(open: Option<&'a str>, line: &'a str) -> Option<&'a str> {
    let marks = |line: &'a str| {
        let line = line.trim();
        let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let rest = line.trim_start_matches(mark);
        (line.len() - rest.len() >= 3 && !rest.contains('`')).then_some((&line[..line.len() - rest.len()], rest))
    };
    match (open.and_then(marks), marks(line)) {
        (None, Some(_)) => Some(line.trim_end()),
        (Some((opening, _)), Some((closing, ""))) if closing.starts_with(opening) => None,
        _ => open,
    }
}

impl Prose {
    pub fn new(voice: Voice) -> Self {
        Self { voice, text: String::new(), continues: false, fence: None, spaced: true, is_live: true }
    }

    /// Appends what fits. If it became too long, returns the piece that takes over, and the text still to append.
    pub fn append<'a>(&mut self, more: &'a str) -> (Option<Self>, &'a str) {
        let (now, later) = more.split_at(more.floor_char_boundary(SHORT));
        self.text += now;
        let may_cut = self.text.len() > LONG || (self.text.len() > SHORT && now.contains('\n'));
        (may_cut.then(|| self.cut()).flatten(), later)
    }

    fn cut(&mut self) -> Option<Self> {
        let mut fence = self.fence.as_deref();
        let mut at = 0;
        let mut after_blank = false;
        let mut natural = None;
        let mut any = None;
        for line in self.text.split_inclusive('\n') {
            let is_boundary = match self.voice {
                Voice::Reply => fence.is_some() || (after_blank && !line.starts_with(char::is_whitespace)),

                Voice::User | Voice::Thinking | Voice::Output => true,
            };
            if at > 0 {
                any = Some(Cut { at, fence, spaced: false });
                if is_boundary {
                    natural = Some(Cut { at, fence, spaced: self.voice == Voice::Reply && fence.is_none() });
                }
            }
            fence = if self.voice == Voice::Reply { fence_after(fence, line) } else { None };
            at += line.len();
            after_blank = line.trim().is_empty();
        }
        let Cut { at, fence, spaced } = match (natural, any) {
            (Some(cut), _) => cut,
            _ if self.text.len() <= LONG => return None,
            (None, Some(cut)) => cut,
            (None, None) => {
                let last_space = self.text.rfind(' ').filter(|&at| at > SHORT);
                Cut { at: last_space.map_or(self.text.len(), |at| at + 1), fence, spaced: false }
            }
        };
        let fence = fence.map(|line| text::head(line, 60).to_owned());
        self.is_live = false;
        let text = self.text.split_off(at);
        self.text.shrink_to_fit();
        Some(Self { voice: self.voice, text, continues: true, fence, spaced, is_live: true })
    }

    pub fn rows(&self) -> Vec<Row> {
        let code = if self.is_live { Code::Plain } else { Code::Highlighted };
        let mut rows = match self.voice {
            Voice::Reply => match &self.fence {
                Some(fence) => render::markdown(&format!("{}\n{}", fence.trim_start(), self.text), code),
                None => render::markdown(&self.text, code),
            },
            Voice::User => {
                let lead =
                    |at| if at == 0 && !self.continues { span("› ", ACCENT.bold()) } else { span("  ", PLAIN) };
                self.text.lines().enumerate().map(|(at, line)| Row::led(lead(at), vec![span(line, BOLD)])).collect()
            }
            Voice::Thinking => render::plain(&self.text, DIM.italic()),
            Voice::Output => render::terminal_output(&self.text).into_iter().map(Row::of).collect(),
        };
        if self.spaced && !rows.is_empty() {
            rows.insert(0, Row::blank());
        }
        rows
    }
}
