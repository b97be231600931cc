//! `[OPTIONS] CONDITION`, as it follows `/goal`.

use std::{fmt, mem, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    Direction, Metric, Target,
    condition::{self, StatedLimit},
    tally::is_default,
};
use crate::text;

const LONGEST_CONDITION: usize = 4000;
const DEFAULT_CHECK_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, PartialEq)]
enum Term {
    Check,
    Protect,
    Tokens,
    Time,
    Cost,
    Rounds,
    CheckTimeout,
    Repeat,
    NoBaseline,
    NoGuess,
    AllowTestChanges,
    Metric(Direction),
    Target,
    Timed,
}

impl Term {
    fn takes_a_value(self) -> bool {
        !matches!(self, Self::NoBaseline | Self::NoGuess | Self::AllowTestChanges | Self::Timed)
    }
}

const OPTIONS: [(&str, Term); 15] = [
    ("--check", Term::Check),
    ("--protect", Term::Protect),
    ("--tokens", Term::Tokens),
    ("--time", Term::Time),
    ("--cost", Term::Cost),
    ("--rounds", Term::Rounds),
    ("--check-timeout", Term::CheckTimeout),
    ("--repeat", Term::Repeat),
    ("--no-baseline", Term::NoBaseline),
    ("--no-guess", Term::NoGuess),
    ("--allow-test-changes", Term::AllowTestChanges),
    ("--minimize", Term::Metric(Direction::Minimize)),
    ("--maximize", Term::Metric(Direction::Maximize)),
    ("--target", Term::Target),
    ("--timed", Term::Timed),
];

fn option_called(word: &str) -> Option<(&'static str, Term)> {
    OPTIONS.into_iter().find(|(name, _)| *name == word)
}

/// Why a goal can't be set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct GoalError(pub String);

/// A goal as the user states it. Parse one from the text after `/goal`, or use [`Goal::new`].
#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    pub(crate) condition: String,
    pub(crate) terms: Terms,
}

/// What a goal is held to, beside its condition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// Commands that must exit 0.
    pub checks: Vec<String>,
    /// Globs of files that must end as they began.
    pub protect: Vec<String>,
    /// A budget of tokens.
    pub tokens: Option<u64>,
    /// A budget of working time, in seconds.
    pub seconds: Option<f64>,
    /// A budget in US dollars.
    pub cost: Option<f64>,
    /// Consecutive blocks allowed.
    pub rounds: Option<u32>,
    /// How long one check may run, in seconds.
    pub check_timeout: Option<f64>,
    /// Those of the checks that goalgate found, where the condition named no command.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<String>,
    /// How many times in a row each check must pass.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u32>,
    /// Whether the checks are spared their run before the work.
    #[serde(skip_serializing_if = "is_default")]
    pub no_baseline: bool,
    /// Whether no check is to be found for a condition that names none.
    #[serde(skip_serializing_if = "is_default")]
    pub no_guess: bool,
    /// Whether every doubt goes to the evaluator, and none to the user.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_test_changes: bool,
    /// The command whose score is to be improved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<Metric>,
    /// The score that meets the goal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
    /// Whether the score is that command's wall time, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub timed: bool,
}

impl Goal {
    /// A goal with this condition, taken as it is.
    pub fn new(condition: &str, mut terms: Terms) -> Result<Self, GoalError> {
        let condition = condition.trim();
        if condition.is_empty() {
            return Err(GoalError("a goal needs a condition, such as: /goal `cargo test` exits 0".into()));
        }
        let length = condition.chars().count();
        if length > LONGEST_CONDITION {
            return Err(GoalError(format!(
                "the condition has {length} characters and the limit is {LONGEST_CONDITION}; \
                 put the details in a file and name it"
            )));
        }
        if terms.metric.is_none() && (terms.target.is_some() || terms.timed) {
            return Err(GoalError(
                "--target and --timed need a command to measure: --minimize CMD or --maximize CMD".into(),
            ));
        }
        match condition::stated_limit(condition) {
            // The last turn allowed is the one that isn't sent back.
            Some(StatedLimit::Turns(turns)) => terms.rounds = terms.rounds.or(Some(turns.saturating_sub(1))),
            Some(StatedLimit::Seconds(seconds)) => terms.seconds = terms.seconds.or(Some(seconds)),
            None => {}
        }
        terms.repeat = terms.repeat.or(condition::stated_streak(condition));
        // A goal that is set anew finds its own.
        let found = mem::take(&mut terms.found);
        terms.checks.retain(|check| !found.contains(check));
        Ok(Self { condition: condition.to_owned(), terms })
    }

    /// What must be true.
    pub fn condition(&self) -> &str {
        &self.condition
    }

    /// Its checks, protected files and budgets.
    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    /// An option that stands after the condition began, where it is only words.
    pub(crate) fn stray_option(&self) -> Option<&'static str> {
        let words = self.condition.split('`').step_by(2).flat_map(|prose| prose.split([' ', '\n', '=']));
        // Many commands have a `--check` of their own, but theirs takes no command in quotes.
        let has_check = ["--check '", "--check \""]
            .iter()
            .any(|start| self.condition.split('`').step_by(2).any(|prose| prose.contains(start)));
        words
            .filter_map(option_called)
            .find(|(_, term)| !matches!(term, Term::Check | Term::Repeat | Term::Target))
            .map(|(name, _)| name)
            .or(has_check.then_some("--check"))
    }
}

/// As the options that would set it, each followed by a space.
impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, term) in OPTIONS {
            for value in self.values_of(term) {
                if term.takes_a_value() { write!(f, "{name} {value} ")? } else { write!(f, "{name} ")? }
            }
        }
        Ok(())
    }
}

impl FromStr for Goal {
    type Err = GoalError;

    fn from_str(line: &str) -> Result<Self, GoalError> {
        let (terms, condition) = Terms::parse(line)?;
        Self::new(condition, terms)
    }
}

impl Terms {
    /// Reads the leading options, and returns the rest of the line untouched.
    pub(crate) fn parse(line: &str) -> Result<(Self, &str), GoalError> {
        let mut terms = Self::default();
        let mut rest = line.trim_start();
        while is_option(rest) {
            let (name, after) = rest.split_at(rest.find(|c: char| c == '=' || c.is_whitespace()).unwrap_or(rest.len()));
            if name == "--" {
                return Ok((terms, after));
            }
            let Some((_, term)) = option_called(name) else {
                let known = OPTIONS.map(|(name, _)| name).join(", ");
                return Err(GoalError(format!("unknown option {name}; the options are {known}")));
            };
            let (value, after) = match (term.takes_a_value(), after.strip_prefix('=')) {
                (true, joined) => first_word(joined.unwrap_or(after.trim_start()))
                    .ok_or_else(|| GoalError(format!("{name} needs a value, with any quotes plain and closed")))?,
                (false, None) => (String::new(), after),
                (false, Some(_)) => return Err(GoalError(format!("{name} takes no value"))),
            };
            if let Err(expected) = terms.set(term, &value) {
                return Err(GoalError(format!("{name} is `{value}`; expected {expected}")));
            }
            rest = after.trim_start();
        }
        Ok((terms, rest))
    }

    fn set(&mut self, term: Term, value: &str) -> Result<(), &'static str> {
        let time = || {
            let time = humantime::parse_duration(&value.to_lowercase()).ok().filter(|time| !time.is_zero());
            time.map(|time| time.as_secs_f64()).ok_or("a time with its unit, such as 90s, 30m or 2h")
        };
        let count = || value.parse().ok().filter(|&n| n > 0).ok_or("a whole number, 1 or more");
        match term {
            Term::Check => self.checks.push(value.to_owned()),
            Term::Protect => self.protect.push(value.to_owned()),
            Term::Tokens => self.tokens = Some(tokens(value).ok_or("a number such as 20000, 500k or 2m")?),
            Term::Time => self.seconds = Some(time()?),
            Term::Cost => {
                self.cost = Some(positive(value.trim_start_matches('$')).ok_or("US dollars, such as 5 or 0.50")?);
            }
            Term::Rounds => self.rounds = Some(count()?),
            Term::CheckTimeout => self.check_timeout = Some(time()?),
            Term::Repeat => self.repeat = Some(count()?),
            Term::NoBaseline => self.no_baseline = true,
            Term::NoGuess => self.no_guess = true,
            Term::AllowTestChanges => self.allow_test_changes = true,
            Term::Metric(_) if self.metric.is_some() => return Err("only one of --minimize and --maximize"),
            Term::Metric(direction) => self.metric = Some(Metric { command: value.to_owned(), direction }),
            Term::Target => self.target = Some(value.parse()?),
            Term::Timed => self.timed = true,
        }
        Ok(())
    }

    fn values_of(&self, term: Term) -> Vec<String> {
        let quoted =
            |values: &[String]| values.iter().map(|value| shlex::try_quote(value).unwrap_or_default().into()).collect();
        let value = match term {
            Term::Check => return quoted(&self.checks),
            Term::Protect => return quoted(&self.protect),
            Term::Tokens => self.tokens.map(|n| if n % 1000 == 0 { format!("{}k", n / 1000) } else { n.to_string() }),
            Term::Time => self.seconds.map(time_value),
            Term::Cost => self.cost.map(|cost| cost.to_string()),
            Term::Rounds => self.rounds.filter(|rounds| *rounds > 0).map(|rounds| rounds.to_string()),
            Term::CheckTimeout => self.check_timeout.map(time_value),
            Term::Repeat => self.repeat.map(|times| times.to_string()),
            Term::NoBaseline => self.no_baseline.then(String::new),
            Term::NoGuess => self.no_guess.then(String::new),
            Term::AllowTestChanges => self.allow_test_changes.then(String::new),
            Term::Metric(direction) => {
                let metric = self.metric.clone().filter(|metric| metric.direction == direction);
                return quoted(metric.map(|metric| metric.command).as_slice());
            }
            Term::Target => self.target.map(|target| target.to_string()),
            Term::Timed => self.timed.then(String::new),
        };
        value.into_iter().collect()
    }

    /// Takes the budgets that `changes` gives, and adds its checks.
    pub(crate) fn amend(&mut self, changes: Self) {
        let budgets = changes.clone().with_budgets_of(self);
        for check in changes.checks {
            if !self.checks.contains(&check) {
                self.checks.push(check);
            }
        }
        self.found.extend(changes.found);
        self.repeat = changes.repeat.or(self.repeat);
        self.metric = changes.metric.or(self.metric.take());
        self.target = changes.target.or(self.target);
        self.timed |= changes.timed;
        self.no_baseline |= changes.no_baseline;
        self.allow_test_changes |= changes.allow_test_changes;
        let Self { tokens, seconds, cost, rounds, check_timeout, .. } = budgets;
        *self = Self { tokens, seconds, cost, rounds, check_timeout, ..mem::take(self) };
    }

    /// With `other`'s budgets wherever it gives none.
    pub(crate) fn with_budgets_of(self, other: &Self) -> Self {
        Self {
            tokens: self.tokens.or(other.tokens),
            seconds: self.seconds.or(other.seconds),
            cost: self.cost.or(other.cost),
            rounds: self.rounds.or(other.rounds),
            check_timeout: self.check_timeout.or(other.check_timeout),
            ..self
        }
    }

    /// Its budgets of tokens, time and cost, such as `50000 tokens`.
    pub fn budgets_in_words(&self) -> Vec<String> {
        let budgets = [
            self.tokens.map(|tokens| format!("{tokens} tokens")),
            self.seconds.map(|seconds| text::duration(text::seconds(seconds))),
            self.cost.map(|cost| format!("${cost:.2}")),
        ];
        budgets.into_iter().flatten().collect()
    }

    /// Terms of these checks alone.
    pub(crate) fn of_checks(checks: impl IntoIterator<Item = String>) -> Self {
        Self { checks: checks.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn check_time_limit(&self) -> Duration {
        let given = self.check_timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        given.unwrap_or(DEFAULT_CHECK_TIMEOUT)
    }
}

/// As `--time` takes it: `1h30m`.
pub(super) fn time_value(seconds: f64) -> String {
    humantime::format_duration(text::seconds(seconds)).to_string().replace(' ', "")
}

/// A list that starts `- first` is a condition. An editor may have turned `--` into a long dash.
fn is_option(text: &str) -> bool {
    let mut chars = text.chars();
    matches!(chars.next(), Some('-' | '–' | '—')) && chars.next().is_some_and(|c| c == '-' || c.is_ascii_alphabetic())
}

/// One shell word, and what follows it.
fn first_word(text: &str) -> Option<(String, &str)> {
    let mut quote = None;
    let mut escaped = false;
    let end = text.find(|c: char| {
        match (quote, c) {
            _ if escaped => escaped = false,
            (None | Some('"'), '\\') => escaped = true,
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if c == open => quote = None,
            (None, _) => return c.is_whitespace(),
            (Some(_), _) => {}
        }
        false
    });
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    let value = shlex::split(word)?.pop().filter(|value| !value.trim().is_empty())?;
    (!word.starts_with(['‘', '“', '`']) && !word.starts_with("--")).then_some((value, rest))
}

fn positive(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0)
}

fn tokens(text: &str) -> Option<u64> {
    let text = text.to_lowercase().replace('_', "");
    let scaled =
        [('k', 1e3), ('m', 1e6)].into_iter().find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, scale)));
    let count = match scaled {
        Some((number, scale)) => (positive(number)? * scale).round() as u64,
        None => text.parse().ok()?,
    };
    (count > 0).then_some(count)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn options_lead_and_the_condition_is_untouched() {
        let line = r#"--check 'a b' --check="c \"d\"" --tokens=1.5k --time 1h30m --cost $2 it isn't  "broken --x"#;
        let goal: Goal = line.parse().unwrap();
        let checks = vec!["a b".into(), "c \"d\"".into()];
        let terms = Terms { checks, tokens: Some(1500), seconds: Some(5400.0), cost: Some(2.0), ..Terms::default() };
        assert_eq!(goal, Goal { condition: "it isn't  \"broken --x".into(), terms });
    }

    #[test]
    fn a_mistake_is_never_taken_for_the_condition() {
        for line in [
            "--tokns 5 x",
            "—tokens 5 x",
            "-t 5 x",
            "--tokens x",
            "--tokens 0 x",
            "--time 5 x",
            "--cost nan x",
            "--rounds 0 x",
            "--check 'open x",
            "--check ‘a b’ x",
            "--check '' x",
            "--check --time 1h x",
            "--tokens 5",
        ] {
            assert!(line.parse::<Goal>().is_err(), "{line}");
        }
    }

    #[test]
    fn a_limit_in_words_is_enforced() {
        let terms = |line: &str| line.parse::<Goal>().unwrap().terms;
        assert_eq!(terms("`x` passes, or stop after 12 turns").rounds, Some(11));
        assert_eq!(terms("`x` 通过，或 30 分钟后停止").seconds, Some(1800.0));
        for limit in [" — stop after 3 turns", " - stop after 3 turns", "; max 3 turns.", " (at most 3 rounds)"] {
            assert_eq!(terms(&format!("it is done{limit}")).rounds, Some(2), "{limit}");
        }
        assert_eq!(terms("`x` passes five times in a row").repeat, Some(5));
        assert_eq!(terms("lock an account that fails 3 times in a row, and `x` passes").repeat, None);
        assert_eq!(terms("the client must give up after 3 attempts").rounds, None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]
        #[test]
        fn any_quoted_value_comes_back(check in "[a-z][ -~好]{0,20}", condition in "[a-z好][ -~好]{0,20}[a-z]") {
            let goal: Goal = format!("--check {} {condition}", shlex::try_quote(&check).unwrap()).parse().unwrap();
            prop_assert_eq!((goal.terms.checks, goal.condition), (vec![check], condition));
        }
    }
}
