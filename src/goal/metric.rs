//! A goal's number: how it is measured, and what each attempt at it came to.

use std::{fmt, str::FromStr, sync::LazyLock};

use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Terms, noise};
use crate::text;

/// A minus that follows a word is a hyphen.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(r"(?:\B-)?(?:(?:[1-9]\d{0,2}(?:,\d{3})+\b|\d+)(?:\.\d+)?|\B\.\d+)(?:[eE][-+]?\d+)?")
});

/// The command that gives a goal's score.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metric {
    /// The shell line.
    pub command: String,
    /// Which way is better.
    pub direction: Direction,
}

/// Which way a score should go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// Lower is better.
    Minimize,
    /// Higher is better.
    Maximize,
}

impl Direction {
    /// Whether `score` is strictly better than `other`.
    pub fn prefers(self, score: f64, other: f64) -> bool {
        match self {
            Self::Minimize => score < other,
            Self::Maximize => score > other,
        }
    }
}

/// The score at which a goal is met.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// This one.
    Score(f64),
    /// This multiple of the baseline.
    Times(f64),
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        let target = match text.strip_suffix(['x', 'X', '×']) {
            Some(times) => number(times).filter(|times| *times > 0.0).map(Self::Times),
            None => number(text.trim_end_matches('%')).map(Self::Score),
        };
        target.ok_or("a score such as 120, or a multiple of the baseline such as 0.5x")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Score(score) => write!(f, "{score}"),
            Self::Times(times) => write!(f, "{times}x"),
        }
    }
}

pub(crate) fn last_number(output: &str) -> Option<f64> {
    let plain = text::without_escapes(output);
    let last = plain.lines().rev().find_map(|line| NUMBER.find_iter(line).last())?;
    last.as_str().replace(',', "").parse().ok().filter(|number: &f64| number.is_finite())
}

/// A score in four figures, or whole if it is larger.
pub fn figure(score: f64) -> String {
    let decimals = if score == 0.0 { 0.0 } else { (3.0 - score.abs().log10().floor()).clamp(0.0, 12.0) };
    let rounded = format!("{score:.*}", decimals as usize);
    rounded.parse().map_or(rounded, |short: f64| short.to_string())
}

/// What became of a round's change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// It is the best so far.
    #[default]
    Kept,
    /// The files went back to the best round's.
    Rejected,
}

/// One round of a goal with a number. Round 0 is the baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Attempt {
    /// The round's number.
    pub round: u32,
    /// The median of `runs`; `None` if it wasn't measured, or couldn't be.
    pub score: Option<f64>,
    /// Each measurement of this round's files.
    pub runs: Vec<f64>,
    /// Each measurement of the best round's files that was taken between those.
    pub runs_of_best: Vec<f64>,
    /// What became of it.
    pub fate: Fate,
    /// Why, if it was rejected.
    pub why: String,
    /// The start of what the worker said of it.
    pub idea: String,
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let score = self.score.map_or("no score".into(), figure);
        match self.fate {
            Fate::Kept if self.round == 0 => write!(f, "baseline {score}"),
            Fate::Kept => write!(f, "{score}, kept"),
            Fate::Rejected => write!(f, "{score}, taken back: {}", self.why),
        }
    }
}

/// A goal's attempts, from the baseline on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores(Vec<Attempt>);

impl Scores {
    /// A new baseline starts the list again.
    pub fn add(&mut self, attempt: Attempt) {
        self.0.retain(|earlier| earlier.round < attempt.round);
        self.0.push(attempt);
    }

    /// Oldest first.
    pub fn attempts(&self) -> &[Attempt] {
        &self.0
    }

    /// The score before any work.
    pub fn baseline(&self) -> Option<f64> {
        self.0.first()?.score
    }

    /// The last round that was kept, which may be the baseline.
    pub fn best(&self) -> Option<&Attempt> {
        self.0.iter().rfind(|attempt| attempt.fate == Fate::Kept)
    }

    /// The round that this one's work began from.
    pub(crate) fn base_of(&self, round: u32) -> Option<u32> {
        Some(self.0.iter().rfind(|attempt| attempt.fate == Fate::Kept && attempt.round < round)?.round)
    }

    /// Whether every run of the baseline gave the same score.
    pub(crate) fn is_steady(&self) -> bool {
        self.0.first().is_some_and(|baseline| baseline.runs.iter().all(|run| Some(*run) == baseline.score))
    }

    /// The target as a score.
    pub fn target(&self, terms: &Terms) -> Option<f64> {
        match terms.target? {
            Target::Score(score) => Some(score),
            Target::Times(times) => Some(times * self.baseline()?),
        }
    }

    pub(crate) fn meets_target(&self, score: Option<f64>, terms: &Terms) -> bool {
        let direction = terms.metric.as_ref().map(|metric| metric.direction);
        // 0.7 times 10 must be met by 7, though the product is a hair less.
        let meets = |((direction, target), score): ((Direction, f64), f64)| {
            !direction.prefers(target, score) || (target - score).abs() <= target.abs() * 1e-12
        };
        direction.zip(self.target(terms)).zip(score).is_some_and(meets)
    }

    /// As `100 → 50 (−50%)`.
    pub fn progress(&self) -> Option<String> {
        let (baseline, best) = (self.baseline()?, self.best()?.score?);
        let percent = (best - baseline) / baseline.abs() * 100.0;
        let change = if percent.is_finite() {
            format!("{:+}%", (percent * 10.0).round() / 10.0)
        } else {
            format!("{:+}", best - baseline)
        };
        Some(format!("{} → {} ({})", figure(baseline), figure(best), change.replace('-', "−")))
    }

    /// The progress, the noise and the best round, for an ending.
    pub fn summary(&self) -> Option<String> {
        let best = self.best()?;
        let noise =
            if self.is_steady() { "no noise".into() } else { format!("noise ±{}", figure(noise::spread(&best.runs))) };
        Some(format!("score: {}, {noise}; the best is round {}", self.progress()?, best.round))
    }

    /// What the worker is told, with the `most` latest attempts, so that it tries nothing twice.
    pub(crate) fn in_words(&self, terms: &Terms, most: usize) -> String {
        let target = self.target(terms).map_or(String::new(), |target| format!(" The target is {}.", figure(target)));
        let tried = self.0.iter().skip(1).rev().take(most).rev();
        let tried: String = tried.map(|it| format!("\n- round {} (“{}”): {it}", it.round, it.idea)).collect();
        let standing = match (self.baseline(), self.progress()) {
            (Some(baseline), _) if self.best().is_some_and(|best| best.round == 0) => {
                format!("The baseline is {}", figure(baseline))
            }
            (_, progress) => format!("From the baseline to the best: {}", progress.unwrap_or_default()),
        };
        format!("{standing}.{target}{}{tried}", if tried.is_empty() { "" } else { "\nTried lately:" })
    }

    /// What the evaluator is told of a round that gains.
    pub(crate) fn facts(&self, attempt: &Attempt, terms: &Terms) -> Value {
        json!({
            "metric": terms.metric, "is_wall_time": terms.timed, "baseline": self.baseline(),
            "best_before": self.best().and_then(|best| best.score), "now": attempt.score, "target": self.target(terms),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_score_is_the_last_number() {
        for (output, score) in [
            ("run 3 of 3\r\ntook 0.25s\r\n\r\ndone.\r\n", Some(0.25)),
            ("TOTAL 120 18 85%", Some(85.0)),
            ("\x1b[32m1,234,567\x1b[0m bytes", Some(1_234_567.0)),
            ("1,2,3", Some(3.0)),
            ("loss: -1.5e-3", Some(-0.0015)),
            ("size-100", Some(100.0)),
            ("耗时：.5 秒", Some(0.5)),
            ("1e999", None),
            ("fine", None),
        ] {
            assert_eq!(last_number(output), score, "{output:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_score_is_read_back_from_any_line(lead in "[^\x1b]*", score in -1e12..1e12) {
            prop_assert_eq!(last_number(&format!("{lead}\nscore: {score} ms\n")), Some(score));
        }
    }
}
