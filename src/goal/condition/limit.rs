//! A limit, or a streak of passes, that a condition states in words.

use std::ops::Range;

use super::phrases::{ALTERNATIVE, LIMITS, STREAKS, SUCCESS};

#[derive(Debug, PartialEq)]
pub enum StatedLimit {
    Turns(u32),
    Seconds(f64),
}

/// A limit is a clause of its own or starts with "or"; otherwise it describes the program being written.
pub fn find(prose: &str) -> Option<(Range<usize>, StatedLimit)> {
    if !prose.contains(|c: char| c.is_ascii_digit()) {
        return None;
    }
    LIMITS.iter().flat_map(|pattern| pattern.captures_iter(prose)).find_map(|found| {
        let whole = found.get(0)?;
        let count = found.name("n")?.as_str().parse::<u32>().ok()?;
        let before = prose[..whole.start()].trim_end_matches(' ');
        let opens_clause = before.ends_with(|c: char| ".!,;([\n。！，；（—–".contains(c))
            || before.ends_with(" -")
            || before.ends_with(" --");
        let limit = match found.name("unit")?.as_str().to_lowercase().chars().next()? {
            'm' | '分' => StatedLimit::Seconds(f64::from(count) * 60.0),
            'h' | '小' => StatedLimit::Seconds(f64::from(count) * 3600.0),
            _ => StatedLimit::Turns(count),
        };
        (opens_clause || ALTERNATIVE.is_match(whole.as_str())).then_some((whole.range(), limit))
    })
}

/// `passes 5 times in a row`, right after a success phrase.
pub fn find_streak(prose: &str) -> Option<(Range<usize>, u32)> {
    const NUMBERS: [(&str, u32); 7] =
        [("twice", 2), ("two", 2), ("three", 3), ("four", 4), ("five", 5), ("ten", 10), ("twenty", 20)];
    if !["row", "running", "consecutive", "连续"].iter().any(|word| prose.contains(word)) {
        return None;
    }
    STREAKS.iter().flat_map(|pattern| pattern.captures_iter(prose)).find_map(|found| {
        let whole = found.get(0)?;
        let word = found.name("n")?.as_str().to_lowercase();
        let times = word.parse().ok().or(NUMBERS.iter().find(|(name, _)| *name == word).map(|(_, times)| *times))?;
        let touches = |phrase: regex_lite::Match<'_>| {
            let gap = prose.get(phrase.end()..whole.start()).or(prose.get(whole.end()..phrase.start()));
            gap.is_some_and(|gap| matches!(gap.trim(), "" | "," | "at least" | "for"))
        };
        (times > 0 && SUCCESS.find_iter(prose).any(touches)).then_some((whole.range(), times))
    })
}
