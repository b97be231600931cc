//! The command line.

use std::{
    io::{IsTerminal, stderr, stdin, stdout},
    path::PathBuf,
    time::Duration,
};

use clap::{Parser, Subcommand};
use goalgate::session::{Options, Reopen};

use super::demo::Story;

pub const GUIDE: &str = "\
Examples:
  goalgate demo                            see it work; needs no key
  goalgate                                 the dashboard
  goalgate '/goal `cargo test` exits 0'    work until it does, then exit
  goalgate -c '/goal resume --tokens 2m'   go on, with a larger budget
  goalgate --agent codex                   the same, with Codex as the worker
  goalgate verify 'the tests pass'         check anyone's work; needs no key

A goal is /goal [OPTIONS] CONDITION. Say the end state, how to verify
it, and what must not change.
  --check CMD      must exit 0; the harness runs it itself (repeatable)
  --protect GLOB   these files must end as they began (repeatable)
  --tokens 500k, --time 2h, --cost 5, --rounds 8, --check-timeout 1h
  --minimize CMD, --maximize CMD, --target 0.5x, --timed
  --repeat 5, --no-baseline, --no-guess, --allow-test-changes

Settings come from flags, the environment, ./.env, then the .env in your
config folder. At the least: ANTHROPIC_API_KEY and MODEL_ID.

Exit codes: 0 achieved or no goal, 1 error, 2 bad usage or settings,
3 failed, 4 stopped with the goal still active, 130 interrupted.";

const VERIFY_GUIDE: &str = "\
Examples:
  goalgate verify 'the tests pass'
  goalgate verify --base origin/main '`cargo test` exits 0'

Exit codes: 0 met, 4 not met or in need of review, 1 error,
2 bad usage or settings, 3 impossible, 130 interrupted.";

/// A coding agent that works until an independent gate finds your goal met.
#[derive(Clone, Parser)]
#[command(name = "goalgate", version, after_help = GUIDE, disable_help_subcommand = true)]
pub struct Args {
    /// Run this message or slash command, then exit
    pub prompt: Option<String>,
    /// A separate - adds piped input to the prompt
    #[arg(value_name = "-")]
    pub dash: Option<String>,
    #[command(subcommand)]
    pub action: Option<Action>,

    /// Print progress to stderr in place of the dashboard
    #[arg(long, global = true)]
    pub headless: bool,
    /// Print one JSON event a line; the last is the result
    #[arg(long, global = true)]
    pub json: bool,
    /// Reopen this folder's latest session
    #[arg(short = 'c', long = "continue", conflicts_with = "resume")]
    pub continue_latest: bool,
    /// Reopen this session
    #[arg(long, value_name = "ID")]
    pub resume: Option<String>,
    /// The worker's model, in place of MODEL_ID
    #[arg(long, value_name = "ID", global = true)]
    pub model: Option<String>,
    /// Have this agent do the work: claude, codex, opencode, gemini, or a command that speaks ACP
    #[arg(long, value_name = "NAME", global = true)]
    pub agent: Option<String>,
    /// How hard the worker thinks: low, medium, high, xhigh or max
    #[arg(long, value_name = "LEVEL", global = true)]
    pub effort: Option<String>,
    /// Write a Markdown report here on every ending
    #[arg(long, value_name = "FILE", global = true)]
    pub report: Option<PathBuf>,

    /// Approve what would be asked; never lifts a denial
    #[arg(short, long, global = true, help_heading = "Safety")]
    pub yes: bool,
    /// Trust this folder's settings for one run
    #[arg(long, global = true, help_heading = "Safety")]
    pub trust: bool,
    /// Let commands write here too (repeatable)
    #[arg(long, value_name = "DIR", global = true, help_heading = "Safety")]
    pub allow_write: Vec<PathBuf>,
    /// Let commands read this hidden path, or reach this socket (repeatable)
    #[arg(long, value_name = "PATH", global = true, help_heading = "Safety")]
    pub allow_read: Vec<PathBuf>,
    /// Cut commands off from the network
    #[arg(long, global = true, help_heading = "Safety")]
    pub offline: bool,
    /// Run commands unconfined, as in a container
    #[arg(long, global = true, help_heading = "Safety")]
    pub no_sandbox: bool,
    /// While a goal is active, deny a question that is unanswered this long
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_time, help_heading = "Safety")]
    pub ask_timeout: Duration,
}

#[derive(Clone, Subcommand)]
pub enum Action {
    /// Watch a scripted worker bend a test and be caught; needs no key
    Demo { story: Option<Story> },
    /// Hold one round on work that anyone did; needs no key if the condition only asks that checks pass
    #[command(override_usage = "goalgate verify [OPTIONS] [GOAL OPTIONS] CONDITION", after_help = VERIFY_GUIDE)]
    Verify(Box<Verify>),
    /// Trust this folder's settings as they are now
    Trust,
    /// Print a session's goal as Markdown, or as JSON with --json
    Report {
        /// The session; this folder's latest goal by default
        id: Option<String>,
    },
    /// List this folder's sessions, or delete some
    Sessions {
        /// Those of every folder
        #[arg(long)]
        all: bool,
        #[command(subcommand)]
        action: Option<SessionsAction>,
    },
    /// Watch every session on this machine
    Board,
    /// Show each setting and where it came from, and try the endpoint, git and the sandbox
    Doctor,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

#[derive(Clone, clap::Args)]
pub struct Verify {
    /// Compare with where HEAD parted from this commit; HEAD judges what is uncommitted
    #[arg(long, value_name = "REF", default_value = "HEAD")]
    pub base: String,
    /// Must exit 0 (repeatable)
    #[arg(long, value_name = "CMD", help_heading = "Goal options")]
    check: Vec<String>,
    /// These files must be as they were at the base (repeatable)
    #[arg(long, value_name = "GLOB", help_heading = "Goal options")]
    protect: Vec<String>,
    /// Each check must pass this many times in a row
    #[arg(long, value_name = "N", help_heading = "Goal options")]
    repeat: Option<String>,
    /// How long one check may run
    #[arg(long, value_name = "TIME", help_heading = "Goal options")]
    check_timeout: Option<String>,
    /// Don't run the checks at the base
    #[arg(long, help_heading = "Goal options")]
    no_baseline: bool,
    /// Find no check for a condition that names none
    #[arg(long, help_heading = "Goal options")]
    no_guess: bool,
    /// Leave changed tests to the evaluator; with no model, allow them
    #[arg(long, help_heading = "Goal options")]
    allow_test_changes: bool,
    #[arg(long, hide = true)]
    tokens: Option<String>,
    #[arg(long, hide = true)]
    time: Option<String>,
    #[arg(long, hide = true)]
    cost: Option<String>,
    #[arg(long, hide = true)]
    rounds: Option<String>,
    /// What must be true
    #[arg(required = true)]
    condition: Vec<String>,
}

impl Verify {
    /// As it would follow `/goal`, so that one parser reads both.
    pub fn goal_line(&self) -> String {
        let repeated = [("check", &self.check), ("protect", &self.protect)].map(|(name, values)| (name, &values[..]));
        let single = [
            ("repeat", &self.repeat),
            ("check-timeout", &self.check_timeout),
            ("tokens", &self.tokens),
            ("time", &self.time),
            ("cost", &self.cost),
            ("rounds", &self.rounds),
        ];
        let mut line = String::new();
        for (name, values) in repeated.into_iter().chain(single.map(|(name, value)| (name, value.as_slice()))) {
            line.extend(
                values.iter().map(|value| format!("--{name} {} ", shlex::try_quote(value).unwrap_or_default())),
            );
        }
        let switches = [
            ("no-baseline", self.no_baseline),
            ("no-guess", self.no_guess),
            ("allow-test-changes", self.allow_test_changes),
        ];
        line.extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| format!("--{name} ")));
        line + &self.condition.join(" ")
    }
}

#[derive(Clone, Subcommand)]
pub enum SessionsAction {
    /// Delete sessions, with their outputs and snapshots
    #[command(alias = "rm")]
    Delete {
        #[arg(required = true)]
        ids: Vec<String>,
    },
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.ok().filter(|time| !time.is_zero()).ok_or("expected a time such as 90s or 10m")
}

impl Args {
    pub fn wants_dashboard(&self) -> bool {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        !self.headless && !self.json && !is_dumb && stdin().is_terminal() && stdout().is_terminal()
    }

    /// Whether there is a person to ask.
    pub fn is_attended(&self) -> bool {
        self.wants_dashboard() || (stdin().is_terminal() && stderr().is_terminal())
    }

    pub fn session_options(&self) -> Options {
        Options {
            reopen: self.resume.clone().map(Reopen::Id).or(self.continue_latest.then_some(Reopen::Latest)),
            attended: self.is_attended(),
            yes: self.yes,
            ask_timeout: self.ask_timeout,
            sandbox: !self.no_sandbox,
            offline: self.offline,
            takes_up_schedules: self.prompt.is_none(),
            allow_write: self.allow_write.clone(),
            allow_read: self.allow_read.clone(),
        }
    }
}
