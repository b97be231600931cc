//! Finds checks in a condition's own words.
//!
//! A wrong check makes a goal unwinnable, while a missed one still leaves the evaluator. So every doubt
//! means no check.

mod limit;
mod phrases;

use std::{ops::Range, path::Path};

pub use limit::StatedLimit;
use regex_lite::{Match, Regex};

use crate::{exec, shell::Script};

/// Stands for each byte inside backticks, so that nothing there is read as prose.
const CODE: char = '\u{1}';
const JOINS_WORDS: [char; 4] = ['-', '/', '.', ':'];

/// A command that the condition says must succeed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub command: String,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// In backticks.
    Quoted,
    /// It may be prose, and counts only once the worker has run it.
    Bare,
}

impl Candidate {
    /// Whether its first word is a program that exists.
    pub fn is_runnable(&self, folder: &Path) -> bool {
        let exists = |word: &str| word == "cd" || exec::locate(word, folder).is_some();
        Script::parse(&self.command).first_word().is_some_and(exists) || self.command.starts_with("[ ")
    }
}

/// A limit such as `or stop after 20 turns`.
pub fn stated_limit(condition: &str) -> Option<StatedLimit> {
    limit::find(&prose_of(condition)).map(|(_, limit)| limit)
}

/// The condition with code hidden, byte for byte.
fn prose_of(condition: &str) -> String {
    let spans = condition.split('`').enumerate();
    let hidden =
        spans.map(|(at, span)| if at % 2 == 1 { CODE.to_string().repeat(span.len()) } else { span.to_owned() });
    hidden.collect::<Vec<_>>().join("`")
}

pub fn candidates(condition: &str) -> Vec<Candidate> {
    let mut prose = prose_of(condition);
    if let Some((range, _)) = limit::find(&prose) {
        prose.replace_range(range.clone(), &" ".repeat(range.len()));
    }
    let mut found = Vec::new();
    // A phrase's subjects lie after the phrase before it.
    let mut floor = 0;
    for phrase in phrases::SUCCESS.find_iter(&prose) {
        // A phrase inside a longer word, as in `test-pass`, is part of the command.
        if prose[..phrase.start()].ends_with(JOINS_WORDS) || prose[phrase.end()..].starts_with(['-', '/']) {
            continue;
        }
        if is_affirmed(&prose, phrase.range()) {
            for (range, form) in subjects(&prose, floor..phrase.start()).into_iter().rev() {
                found.push(Candidate { command: condition[range].trim().to_owned(), form });
            }
        }
        floor = phrase.end();
    }
    found.retain(|candidate| !candidate.command.is_empty() && !phrases::is_prose(&candidate.command));
    found
}

/// Where the text after the last match of `pattern` in `within` begins.
fn after_last(pattern: &Regex, prose: &str, within: Range<usize>) -> usize {
    within.start + pattern.find_iter(&prose[within]).last().map_or(0, |found| found.end())
}

/// Whether the phrase states a requirement: not negated, doubted, one of several ways, or the start of
/// something else, as in `returns 0 matches` and `passes CFLAGS on`.
fn is_affirmed(prose: &str, phrase: Range<usize>) -> bool {
    let sentence = sentence_around(prose, phrase.clone());
    let clause = &prose[after_last(&phrases::CLAUSE_END, prose, sentence.start..phrase.start)..phrase.start];
    let own_clause = clause.rsplit(" and ").next().unwrap_or(clause);
    phrases::FOLLOWER.is_match(&prose[phrase.end..])
        && !phrases::NEGATION.is_match(own_clause)
        && !phrases::DOUBT.is_match(clause)
        && !offers_a_choice(prose, sentence)
}

/// It starts after any word such as `until`, and takes in an "Or" that opens the next sentence.
fn sentence_around(prose: &str, phrase: Range<usize>) -> Range<usize> {
    let start = after_last(&phrases::SENTENCE_END, prose, 0..phrase.start);
    let start = after_last(&phrases::RESET, prose, start..phrase.start);
    let end = phrases::SENTENCE_END.find_at(prose, phrase.end).map_or(prose.len(), |found| found.end());
    let next = prose.len() - prose[end..].trim_start().len();
    let opening_or = phrases::ALTERNATIVE.find_at(prose, next).filter(|found| found.start() == next);
    start..opening_or.map_or(end, |found| found.end())
}

fn offers_a_choice(prose: &str, sentence: Range<usize>) -> bool {
    phrases::ALTERNATIVE.find_iter(&prose[sentence.clone()]).any(|word| {
        let at = sentence.start + word.start();
        let clause_start = after_last(&phrases::CLAUSE_END, prose, sentence.start..at);
        let clause_end = phrases::CLAUSE_END.find_at(prose, at).map_or(prose.len(), |found| found.start());
        let before = &prose[after_last(&phrases::SUCCESS, prose, clause_start..at)..at];
        // "No warnings or errors" offers none.
        let lists_what_must_not_be = matches!(word.as_str(), "or" | "或")
            && phrases::NEGATION.is_match(before)
            && !phrases::SUCCESS.is_match(&prose[at..clause_end]);
        !lists_what_must_not_be
    })
}

/// How many subjects a phrase's verb takes: "run `a` and `b` passes" is about `b` alone.
#[derive(Clone, Copy, PartialEq)]
enum Number {
    Singular,
    Plural,
    /// As with "must pass", and in a language that doesn't mark it.
    Either,
}

impl Number {
    fn of(phrase: &str) -> Self {
        let first_word = phrase.split_whitespace().next().unwrap_or_default().to_lowercase();
        match first_word.trim_end_matches(['.', ',', ';']) {
            "both" | "all" | "each" | "pass" | "exit" | "succeed" | "are" => Self::Plural,
            _ if ["都", "均", "全部"].iter().any(|word| phrase.starts_with(word)) => Self::Plural,
            "must" | "should" => Self::Either,
            _ if phrase.starts_with(|c: char| !c.is_ascii()) => Self::Either,
            _ => Self::Singular,
        }
    }

    fn reaches_past(self, joiner: &str) -> bool {
        self == Self::Plural || (self == Self::Either && !joiner.contains(','))
    }
}

/// What the phrase at the end of `within` is said of, last first.
fn subjects(prose: &str, within: Range<usize>) -> Vec<(Range<usize>, Form)> {
    let number = Number::of(&prose[within.end..]);
    let mut found = Vec::new();
    let mut end = within.end;
    loop {
        let text = prose[within.start..end].trim_end();
        end = within.start + text.len();
        let start = if let Some(open) = text.strip_suffix('`').and_then(|text| text.rfind('`')) {
            found.push((within.start + open + 1..end - 1, Form::Quoted));
            within.start + open
        } else {
            let start = bare_start(prose, within.start..end);
            let words = prose[start..end].trim_start_matches([' ', '-', '*']);
            if words.contains('`') || (!found.is_empty() && number != Number::Plural) {
                return found;
            }
            found.push((end - words.len()..end, Form::Bare));
            start
        };
        match phrases::JOINER.find(&prose[within.start..start]) {
            Some(joiner) if number.reaches_past(joiner.as_str()) => end = within.start + joiner.start(),
            _ => return found,
        }
    }
}

/// The start of the clause that ends `within`.
fn bare_start(prose: &str, within: Range<usize>) -> usize {
    let text = &prose[within.clone()];
    let is_boundary = |found: &Match<'_>| {
        let before = &text[..found.start()];
        let after = &text[found.end()..];
        if found.as_str().starts_with(|c: char| c.is_ascii_alphabetic()) {
            // A lead word counts only where it stands alone.
            !before.ends_with(JOINS_WORDS) && after.starts_with(char::is_whitespace)
        } else {
            // In `ruff check . passes` the dot is an argument.
            !(found.as_str().starts_with('.') && before.ends_with([' ', '.', '/']))
        }
    };
    within.start + phrases::BOUNDARY.find_iter(text).filter(is_boundary).last().map_or(0, |found| found.end())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Model-labelled. Bare candidates are listed only if they start like a program here.
    #[test]
    fn commands_are_found_and_doubts_left_alone() {
        for (condition, expected) in [
            ("`x a` exits 0", &["x a"][..]),
            ("`x a` must pass and `x b` exits with code 0.", &["x a", "x b"]),
            ("`x a`, `x b` and `x c` all succeed", &["x a", "x b", "x c"]),
            ("edit `x a` and `x b` passes", &["x b"]),
            ("tidy up; x a -- b and x c both exit 0", &["x a -- b", "x c"]),
            ("fix or delete flaky tests until x test:unit passes", &["x test:unit"]),
            ("don't stop until `x a` passes", &["x a"]),
            ("x check . passes", &["x check ."]),
            ("x test ./... succeeds with no warnings or errors", &["x test ./..."]),
            ("`x a` exits 0. Don't skip or edit tests. Or stop after 5 turns.", &["x a"]),
            ("`x a or b` returns 0", &["x a or b"]),
            ("修好它，直到 x a 退出码为 0", &["x a"]),
            ("确保 `x a` 和 `x b` 都通过", &["x a", "x b"]),
            ("把 x dist 跑绿", &["x dist"]),
            ("`x a` passes or `x b` passes", &[]),
            ("`x a` passes. Or explain why not.", &[]),
            ("`x a` passes unless the service is down", &[]),
            ("`x a` 通过或说明原因", &[]),
            ("`x a` no longer passes", &[]),
            ("`x a` must not exit 0", &[]),
            ("`x a` 不通过", &[]),
            ("never let `x a` pass", &[]),
            ("if `x a` passes, tag it", &[]),
            ("`x a` returns 0 matches", &[]),
            ("`x a` exits 1", &[]),
            ("get `x a` to pass", &["x a"]),
            ("you are done when `x a` passes", &["x a"]),
            ("不改测试的情况下让 `x a` 通过", &["x a"]),
            ("log a line after `x a` succeeds", &[]),
            ("when `x a` succeeds, print a summary", &[]),
            ("make sure `x a` passes CFLAGS on", &[]),
            ("fix the bug where `x a` exits 0 on failure", &[]),
            ("让 `x a` 通过环境变量读取配置", &[]),
            ("`x a` 成功后发送通知", &[]),
            ("`x a` exits 0.5s sooner", &[]),
            ("`x a` 通过率超过九成", &[]),
        ] {
            let found: Vec<_> =
                candidates(condition).into_iter().map(|c| c.command).filter(|c| c.starts_with("x ")).collect();
            assert_eq!(found, expected, "{condition}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]
        #[test]
        fn a_candidate_is_always_the_users_own_text(
            condition in "(`| |x|好|and|or|,|。|passes|通过|both|until|stop after 2 turns){0,14}",
        ) {
            for candidate in candidates(&condition) {
                prop_assert!(condition.contains(&candidate.command) && !candidate.command.contains('`'));
            }
        }
    }
}
