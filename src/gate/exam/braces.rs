//! Finds the braces in source code, passing over its comments and strings.

/// What a single quote begins.
#[derive(Clone, Copy, PartialEq)]
pub enum Quotes {
    /// A character or a lifetime.
    Rust,
    /// A string.
    Script,
}

/// A `{`, `}`, `;` or `#` in the code itself.
pub struct Mark {
    pub sign: u8,
    pub at: usize,
    /// How many brackets it is inside. A brace isn't inside itself.
    pub depth: usize,
}

pub fn marks(source: &str, quotes: Quotes) -> Vec<Mark> {
    let bytes = source.as_bytes();
    let past = |from: usize, end: &[u8]| {
        bytes
            .get(from..)
            .and_then(|rest| memchr::memmem::find(rest, end))
            .map_or(bytes.len(), |at| from + at + end.len())
    };
    let mut marks = Vec::new();
    let mut depth = 0usize;
    let mut at = 0;
    while at < bytes.len() {
        let hashes = || bytes[at + 1..].iter().take_while(|&&byte| byte == b'#').count();
        at = match &bytes[at..] {
            [b'/', b'/', ..] => past(at, b"\n"),
            [b'/', b'*', ..] => past(at + 2, b"*/"),
            [b'r', b'#' | b'"', ..] if quotes == Quotes::Rust && bytes.get(at + 1 + hashes()) == Some(&b'"') => {
                past(at + 2 + hashes(), format!("\"{}", "#".repeat(hashes())).as_bytes())
            }
            [b'\'', _, b'\'', ..] if bytes[at + 1] != b'\\' => at + 3,
            [b'\'', next, ..] if quotes == Quotes::Rust && *next != b'\\' => at + 1,
            [quote @ (b'"' | b'\''), ..] => past_string(bytes, at + 1, *quote),
            [sign, ..] => {
                depth = depth.saturating_sub(usize::from(b"}])".contains(sign)));
                if b"{};#".contains(sign) {
                    marks.push(Mark { sign: *sign, at, depth });
                }
                depth += usize::from(b"{[(".contains(sign));
                at + 1
            }
            [] => break,
        };
    }
    marks
}

fn past_string(bytes: &[u8], mut at: usize, quote: u8) -> usize {
    while bytes.get(at).is_some_and(|&byte| byte != quote) {
        at += 1 + usize::from(bytes[at] == b'\\');
    }
    at + 1
}
