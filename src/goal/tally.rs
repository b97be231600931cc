//! How many tests passed in one run of a check.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;

/// What a test runner reported. Plain `go test` counts packages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tally {
    /// Tests that passed.
    pub passed: u32,
    /// Tests that failed, or ended in an error.
    pub failed: u32,
    /// Tests that were skipped, or were expected to fail.
    pub skipped: u32,
    /// The first of the failing tests' names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failing: Vec<String>,
    /// Those of `failed` that may be no test of their own, such as a file that won't load, or a subtest.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) errors: u32,
    /// Whether this runner prints no tally when all is well.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_silent_when_green: bool,
    /// Every passing test's name, where the runner gives them all.
    #[serde(skip)]
    pub(crate) passing: Option<Vec<String>>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Tally {
    /// Tests that passed or failed.
    pub fn ran(&self) -> u32 {
        self.passed.saturating_add(self.failed)
    }

    /// Whether as many passed, and as many failed.
    pub fn counts_as(&self, other: &Self) -> bool {
        (self.passed, self.failed) == (other.passed, other.failed)
    }

    /// The tally of two runners in one check.
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
            skipped: self.skipped.saturating_add(other.skipped),
            failing: [self.failing, other.failing].concat(),
            errors: self.errors.saturating_add(other.errors),
            is_silent_when_green: self.is_silent_when_green && other.is_silent_when_green,
            passing: self.passing.zip(other.passing).map(|(first, second)| [first, second].concat()),
        }
    }

    /// Those that are sure to be tests.
    pub(crate) fn ran_for_sure(&self) -> u32 {
        self.ran().saturating_sub(self.errors)
    }

    /// How this green run falls short of an earlier one, if it does.
    pub(crate) fn shortfall_from(&self, before: &Self) -> Option<String> {
        let expected = if self.skipped > before.skipped { before.ran() } else { before.ran_for_sure() };
        if self.passed < expected {
            let skipped =
                if self.skipped > before.skipped { format!(" and {} skipped", self.skipped) } else { String::new() };
            return Some(format!("{} passed{skipped}, though {} ran before the work", self.passed, before.ran()));
        }
        let passing = self.passing.as_ref()?;
        // A runner may give a failing test's name with its suite's, and a passing one's without.
        let passes = |name: &String| passing.iter().any(|passed| passed.contains(name) || name.ends_with(passed));
        let unseen: Vec<_> = before.failing.iter().filter(|name| !passes(name)).collect();
        (!unseen.is_empty())
            .then(|| format!("{} failed before the work, and was not seen to pass", text::list(&unseen, 5)))
    }
}

/// As `41 of 52 pass`.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} pass", self.passed, self.ran())
    }
}
