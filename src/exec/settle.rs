//! Output as a terminal would leave it: a line that is drawn again keeps only its last drawing. Colours stay.

use std::{borrow::Cow, mem};

use crate::text;

/// Longer than any code that matters here.
const LONGEST_CODE: usize = 12;

/// The start and the end of it, in bounded memory.
pub struct Settled {
    /// Filled once the middle has begun to be dropped.
    head: String,
    tail: String,
    /// How much of each end is kept, at the least.
    kept: usize,
    /// The end of the last piece, which may be the start of a code.
    unread: String,
    /// Whether the cursor is back at the start of the last line, so that what comes next replaces it.
    has_returned: bool,
    /// The colours that were set since, which belong to what comes next.
    next_colours: String,
    /// The lines under the cursor, nearest last. Each stays unless it is drawn again.
    below: Vec<String>,
}

impl Settled {
    pub fn new(kept: usize) -> Self {
        Self {
            head: String::new(),
            tail: String::new(),
            kept,
            unread: String::new(),
            has_returned: false,
            next_colours: String::new(),
            below: Vec::new(),
        }
    }

    pub fn push(&mut self, more: &str) {
        let joined;
        let mut rest = if self.unread.is_empty() {
            more
        } else {
            joined = mem::take(&mut self.unread) + more;
            &joined
        };
        while let Some(at) = memchr::memchr3(b'\r', b'\x08', b'\x1b', rest.as_bytes()) {
            self.write(&rest[..at]);
            rest = &rest[at..];
            let Some(length) = self.obey(rest) else { return self.unread = rest.to_owned() };
            rest = &rest[length..];
        }
        self.write(rest);
        if self.tail.len() > 2 * self.kept {
            if self.head.is_empty() {
                self.head = self.tail[..self.tail.floor_char_boundary(self.kept)].to_owned();
            }
            self.tail.drain(..self.tail.floor_char_boundary(self.tail.len() - self.kept));
        }
    }

    fn write(&mut self, mut text: &str) {
        while !self.below.is_empty()
            && let Some((line, rest)) = text.split_once('\n')
        {
            self.draw(line);
            self.move_down();
            text = rest;
        }
        self.draw(text);
    }

    fn draw(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        // A return before one of these is the end of a CRLF file's line, quoted or pasted into another.
        if mem::take(&mut self.has_returned) && !text.starts_with(['\n', '\t', '"', '\'', ',', ';']) {
            self.clear_line();
        }
        self.tail += &mem::take(&mut self.next_colours);
        self.tail += text;
    }

    fn move_down(&mut self) {
        self.tail.push('\n');
        self.tail += &self.below.pop().unwrap_or_default();
        self.has_returned = true;
    }

    fn clear_line(&mut self) {
        self.tail.truncate(self.tail.rfind('\n').map_or(0, |end| end + 1));
    }

    /// Acts on the code that `text` starts with, and returns its length; `None` if it isn't whole yet.
    fn obey(&mut self, text: &str) -> Option<usize> {
        match text.as_bytes() {
            [b'\r', ..] => self.has_returned = true,
            [b'\x08', ..] if self.tail.ends_with('\n') => {}
            [b'\x08', ..] => drop(self.tail.pop()),
            [_] => return None,
            [_, b'[', rest @ ..] => {
                let Some(end) = rest.iter().take(LONGEST_CODE).position(|byte| (b'@'..=b'~').contains(byte)) else {
                    return (rest.len() >= LONGEST_CODE).then(|| self.pass_on_escape());
                };
                self.obey_code(&text[..end + 3]);
                return Some(end + 3);
            }
            _ => return Some(self.pass_on_escape()),
        }
        Some(1)
    }

    fn pass_on_escape(&mut self) -> usize {
        self.write("\x1b");
        1
    }

    fn obey_code(&mut self, code: &str) {
        let (number, action) = code[2..].split_at(code.len() - 3);
        let count = usize::from(number.parse().unwrap_or(1u8).max(1));
        match (action, number) {
            ("A" | "F", _) => {
                for _ in 0..count {
                    if let Some(end) = self.tail.rfind('\n') {
                        self.below.push(self.tail.split_off(end)[1..].to_owned());
                    }
                }
                self.has_returned = true;
            }
            ("B" | "E", _) => (0..count.min(self.below.len())).for_each(|_| self.move_down()),
            ("J", "" | "0") => {
                self.below.clear();
                self.obey_code("\x1b[K");
            }
            ("G", "" | "0" | "1") => self.has_returned = true,
            ("K", "2") => self.clear_line(),
            ("K", _) if self.has_returned => self.clear_line(),
            ("m", _) if self.has_returned => {
                self.next_colours = text::tail(&self.next_colours, LONGEST_CODE * 4).to_owned() + code;
            }
            ("m", _) => self.tail += code,
            _ => {}
        }
    }

    /// The start, if the middle has been dropped, and the end.
    pub fn ends(&self) -> (&str, Cow<'_, str>) {
        let below: String = self.below.iter().rev().map(|line| format!("\n{line}")).collect();
        (&self.head, if below.is_empty() { Cow::from(&self.tail) } else { Cow::from(self.tail.clone() + &below) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn settle(text: &str, chunk: usize) -> String {
        let mut settled = Settled::new(1000);
        for piece in text.chars().collect::<Vec<_>>().chunks(chunk) {
            settled.push(&String::from_iter(piece));
        }
        text::without_escapes(&settled.ends().1).into_owned()
    }

    proptest! {
            #![proptest_config(crate::testing::seeded(64))]

            #[test]
            fn only_the_last_frame_is_left_however_it_is_split(chunk in 1usize..30) {
                for (printed, left) in [
                    ("note\n\r\x1b[32m1/2\x1b[0m\r\x1b[32m2/2\x1b[0m\nend", "note\n2/2\nend"),
                    ("one\r\ntwo\r\r\nthree\r\x1b[0m\n", "one\ntwo\nthree\n"),
                    ("a 1%\nb 1%\n\x1b[2A\x1b[2Ka 9%\n\x1b[2Kb 9%\n", "a 9%\nb 9%\n"),
                    ("a 1%\nb FAILED\n\x1b[2A\x1b[2Ka done\x1b[2Bend", "a done\nb FAILED\nend"),
    ("FAIL\r\x1b[1m\x1b[0m\na,1\r\tb", "FAIL\na,1\tb"),
    ("wait |\x08/\x08ok\nspin\r\x1b[Kdone", "wait ok\ndone"),
                    ("\x1b[38;2;100;100;100m好\x1b]8;;http://x\x1b\\link", "好link"),
                ] {
                    prop_assert_eq!(settle(printed, chunk), left);
                }
            }

            #[test]
            fn no_bytes_upset_it(text in "[\\x1b\\[\r\n\\x08AKm;2好a]{0,60}", chunk in 1usize..9) {
                prop_assert!(!settle(&text, chunk).contains('\x1b'));
            }
        }
}
