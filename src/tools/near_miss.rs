//! Where a file nearly holds a text, and how it differs there.

use memchr::memmem;

use crate::text;

/// A likeness shorter than this, unless it is the whole text, is chance.
const SHORTEST_LIKENESS: usize = 8;
const LONGEST_SHOWN: usize = 200;

/// A text without what a model most often mistypes: spacing, case, and the shape of quotes and dashes.
struct Folded {
    text: String,
    /// Where each line ends in that.
    line_ends: Vec<usize>,
}

impl Folded {
    fn new(original: &str) -> Self {
        let fold = |c: char| match c {
            '"' | '‘' | '’' | '“' | '”' => '\'',
            '–' | '—' | '−' => '-',
            c => c.to_ascii_lowercase(),
        };
        let mut folded = Self { text: String::new(), line_ends: Vec::new() };
        for line in original.split('\n') {
            folded.text.extend(line.chars().filter(|c| !c.is_whitespace() && *c != '\u{200b}').map(fold));
            folded.line_ends.push(folded.text.len());
        }
        folded
    }

    fn line_at(&self, at: usize) -> usize {
        self.line_ends.partition_point(|end| *end <= at)
    }
}

/// The largest number up to `most` that `holds` is true of. It is true of every smaller one.
fn longest(most: usize, holds: impl Fn(usize) -> bool) -> usize {
    let (mut good, mut bad) = (0, most + 1);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *(if holds(middle) { &mut good } else { &mut bad }) = middle;
    }
    good
}

/// A line of the file and a line of `wanted` that are the same one, going by its longest start or end that is there.
fn aligned(file: &str, wanted: &str) -> Option<(usize, usize)> {
    let (file, wanted) = (Folded::new(file), Folded::new(wanted));
    let bytes = wanted.text.as_bytes();
    let find = |part: &[u8]| memmem::find(file.text.as_bytes(), part);
    let start = longest(bytes.len(), |length| find(&bytes[..length]).is_some());
    let end = longest(bytes.len(), |length| find(&bytes[bytes.len() - length..]).is_some());
    let part = if start >= end { 0..start } else { bytes.len() - end..bytes.len() };
    if part.is_empty() || part.len() < SHORTEST_LIKENESS.min(bytes.len().div_ceil(2)) {
        return None;
    }
    Some((file.line_at(find(&bytes[part.clone()])?), wanted.line_at(part.start)))
}

pub fn describe(file: &str, wanted: &str) -> Option<String> {
    let (in_file, in_wanted) = aligned(file, wanted)?;
    let first = in_file.saturating_sub(in_wanted);
    let last = wanted.matches('\n').count();
    // The text may start and end within a line.
    let differs = |(index, (real, typed)): &(usize, (&str, &str))| match (*index == 0, *index == last) {
        (true, true) => !real.contains(typed),
        (true, false) => !real.ends_with(typed),
        (false, true) => !real.starts_with(typed),
        (false, false) => real != typed,
    };
    let Some((index, (real, typed))) = file.split('\n').skip(first).zip(wanted.split('\n')).enumerate().find(differs)
    else {
        return Some(format!("The nearest is at line {}, but the file ends there, with no line end.", first + 1));
    };
    // Only the first line may start within the real one.
    let find = |start: &str| {
        if index == 0 && !typed.starts_with(char::is_whitespace) {
            real.find(start)
        } else {
            real.starts_with(start).then_some(0)
        }
    };
    let shared = text::head(typed, longest(typed.chars().count(), |length| find(text::head(typed, length)).is_some()));
    let at = find(shared).unwrap_or(0) + shared.len();
    let around = |line: &str, at: usize| {
        let (before, after) = line.split_at(at);
        text::revealed(&format!("{}{}", text::tail(before, LONGEST_SHOWN / 2), text::head(after, LONGEST_SHOWN / 2)))
    };
    Some(format!(
        "The nearest differs at line {}, which has {} where yours has {}:\nfile: {}\nyours: {}",
        first + index + 1,
        name_of_next(&real[at..]),
        name_of_next(&typed[shared.len()..]),
        around(real, at),
        around(typed, shared.len()),
    ))
}

fn name_of_next(rest: &str) -> String {
    match rest.chars().next() {
        None => "the line's end".into(),
        Some(' ') => "a space".into(),
        Some('\t') => "a tab".into(),
        Some(c) if c.is_ascii() => format!("`{c}`"),
        Some(c) => format!("`{c}` (U+{:04X})", u32::from(c)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_line_and_the_difference_are_named() {
        let file = "fn main() {\n\tgo(1);\n\tsay(“it’s”);\n\ttotal:\u{a0}10\n}\n";
        for (typed, line, difference) in [
            ("fn main() {\n    go(1);", 2, "a tab where yours has a space"),
            ("say(\"it's\")", 3, "`“` (U+201C)"),
            ("fn main() {\n\t\tgo(1);", 2, "`g` where yours has a tab"),
            ("total: 10", 4, "U+00A0"),
            ("fn main() {\n\tgo(2);\n\tsay(", 2, "`1` where yours has `2`"),
        ] {
            let hint = describe(file, typed).unwrap();
            assert!(hint.contains(&format!("line {line}")) && hint.contains(difference), "{hint}");
        }
        assert_eq!(describe(file, "nothing like this at all"), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn any_hint_names_a_real_line(file in "[ab好’ \n\t]{0,40}", typed in "[ab好' \n]{1,12}") {
            if let Some(hint) = describe(&file, &typed) {
                prop_assert!((1..=file.split('\n').count()).any(|line| hint.contains(&format!("line {}", line))), "{}", hint);
            }
        }
    }
}
