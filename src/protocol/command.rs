//! What a front end can ask of a session, and how a typed line becomes that.

use crate::goal::{Goal, GoalError, Terms};

/// Each slash command of the session's, its arguments, and what it does.
pub const SLASH_COMMANDS: &[(&str, &str, &str)] = &[
    ("/goal", "CONDITION", "work until the condition holds; alone, show the goal"),
    ("/goal edit", "[CONDITION]", "change the goal, and keep its work; alone, fill in its line"),
    ("/goal pause", "", "stop work and keep the goal"),
    ("/goal resume", "[OPTIONS]", "go on, perhaps with new budgets or checks"),
    ("/goal accept", "", "end a goal that is paused for your review"),
    ("/goal clear", "", "give the goal up"),
    ("/diff", "[ROUND]", "what has changed since the goal was set, or in one round"),
    ("/undo", "", "take back what the last request changed"),
    ("/rewind", "ROUND", "put the files back as they were at a round"),
    ("/compact", "[FOCUS]", "summarise the conversation to free the context"),
];

/// The options of a goal, and what each does.
pub const GOAL_OPTIONS: [(&str, &str); 11] = [
    ("--check CMD", "must exit 0; the harness runs it"),
    ("--protect GLOB", "these files must end as they began"),
    ("--tokens, --time, --cost", "budgets, such as 500k, 2h and 5"),
    ("--rounds N", "blocks allowed in a row"),
    ("--minimize, --maximize CMD", "keep only gains in its last number"),
    ("--target N, --timed", "the score to reach; use wall time"),
    ("--check-timeout TIME", "30m by default"),
    ("--repeat N", "passes needed in a row"),
    ("--no-baseline", "run no check before the work"),
    ("--no-guess", "find no check where none is named"),
    ("--allow-test-changes", "the evaluator settles any doubt"),
];

const GOAL_WORDS: [&str; 9] = ["status", "show", "help", "edit", "pause", "resume", "continue", "accept", "clear"];
const CLEAR_WORDS: [&str; 6] = ["clear", "stop", "off", "reset", "none", "cancel"];

/// A request to a session. It is served at once, whatever the agent is doing.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Command {
    /// A message for the worker. Mid-run, it joins the next request.
    Prompt(String),
    /// Sets the goal and starts work.
    SetGoal(Goal),
    /// The same for a condition of one word, which is refused as a slip if a goal is active.
    SetGoalUnlessSlip(Goal),
    /// What follows `/goal edit`. It replaces the goal's condition and terms, and keeps its work and spend. If it is
    /// empty, the answer is an [`Event::Draft`](super::Event::Draft). With no goal, the whole line is a condition.
    EditGoal(String),
    /// Shows the goal.
    ShowGoal,
    /// Shows how to write and steer a goal.
    GoalHelp,
    /// Text that goes to the worker with the next message, such as piped input. Nothing in it is a command.
    Attach(String),
    /// Gives the goal up, and aborts what is in flight.
    ClearGoal,
    /// Aborts what is in flight, and keeps the goal.
    Pause,
    /// Goes on with the goal, under these changes.
    Resume(Terms),
    /// Ends a goal that is paused for review as achieved.
    Accept,
    /// Gives up the baseline, if it is running, and lets the work begin.
    SkipBaseline,
    /// Answers a question.
    Answer {
        /// The question's id.
        id: u64,
        /// What the user said.
        answer: Answer,
    },
    /// Shows what one round changed, or all that has changed.
    Diff(Option<u32>),
    /// Takes back what the last run changed, but for files that have changed again since.
    Undo,
    /// Puts the files back as they were at a round or a checkpoint.
    Rewind(u32),
    /// Summarises the conversation, with this focus if it isn't empty.
    Compact(String),
    /// Runs the user's own command into the conversation.
    Shell(String),
    /// A slash command that belongs to an extension, such as a skill.
    Extension {
        /// Its name, without the slash.
        name: String,
        /// The rest of the line.
        arguments: String,
    },
    /// Ends the session.
    Quit,
}

/// The user's answer to `Allow? [y/N]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// This once.
    Yes,
    /// And add the question's rule for the rest of the session.
    Always,
    /// No, with a note for the worker if it isn't empty.
    No(String),
}

impl Command {
    /// The message that takes up a request which was cut short.
    pub const GO_ON: &str = "Go on.";

    /// Reads a line as the user typed it. The error says what is wrong and how to put it right.
    pub fn parse(line: &str) -> Result<Self, String> {
        let line = line.trim();
        let (name, rest) = split_word(line);
        let round =
            || rest.parse().map_err(|_| format!("{name} needs a round's number; round 0 is when the goal was set"));
        // A message may well start with a path.
        let slash = name.strip_prefix('/').filter(|name| !name.is_empty() && !name.contains(['/', '.']));
        Ok(match slash {
            _ if line.is_empty() => return Err("the prompt is empty".into()),
            _ if matches!(line, "q" | "quit" | "exit" | "/quit" | "/exit") => Self::Quit,
            Some("goal") => Self::parse_goal(rest)?,
            Some("diff") => Self::Diff((!rest.is_empty()).then(round).transpose()?),
            Some("undo") => Self::Undo,
            Some("rewind") => Self::Rewind(round()?),
            Some("compact") => Self::Compact(rest.to_owned()),
            Some(name) => Self::Extension { name: name.to_owned(), arguments: rest.to_owned() },
            None => match line.strip_prefix('!').map(str::trim) {
                Some(command) if !command.is_empty() => Self::Shell(command.to_owned()),
                _ => Self::Prompt(line.to_owned()),
            },
        })
    }

    fn parse_goal(line: &str) -> Result<Self, String> {
        let (word, rest) = split_word(line);
        Ok(match (word.to_lowercase().as_str(), rest) {
            ("" | "status" | "show", "") => Self::ShowGoal,
            ("help" | "--help" | "-h" | "?", "") => Self::GoalHelp,
            ("edit", _) => Self::EditGoal(rest.to_owned()),
            (word, "") if CLEAR_WORDS.contains(&word) => Self::ClearGoal,
            ("accept", "") => Self::Accept,
            ("pause", "") => Self::Pause,
            ("resume" | "continue", _) if rest.is_empty() || rest.starts_with('-') => {
                match Terms::parse(rest).map_err(|error| error.0)? {
                    (terms, "") if terms.protect.is_empty() => Self::Resume(terms),
                    (_, "") => return Err("to change what is protected, use /goal edit".into()),
                    (_, extra) => return Err(format!("/goal resume takes only options, not `{extra}`")),
                }
            }
            _ => {
                let goal: Goal = line.parse().map_err(|error: GoalError| error.0)?;
                let is_a_word = line.is_ascii() && !line.contains(char::is_whitespace) && !line.contains('`');
                let is_after_options = GOAL_WORDS.contains(&goal.condition()) && !line.contains("-- ");
                if is_a_word || is_after_options { Self::SetGoalUnlessSlip(goal) } else { Self::SetGoal(goal) }
            }
        })
    }
}

/// The word after `/goal` that is most like this one.
pub(crate) fn nearest_goal_word(typed: &str) -> &'static str {
    similar::get_close_matches(typed.to_lowercase().as_str(), &GOAL_WORDS, 1, 0.0)
        .first()
        .and_then(|near| GOAL_WORDS.into_iter().find(|word| word == near))
        .unwrap_or("help")
}

/// The answer to `/goal help`.
pub(crate) fn goal_help() -> String {
    let commands = SLASH_COMMANDS.iter().filter(|(name, ..)| name.starts_with("/goal"));
    let commands = commands.map(|(name, arguments, about)| (format!("{name} {arguments}"), *about));
    let options = GOAL_OPTIONS.iter().map(|(name, about)| (format!("  {name}"), *about));
    let line = |(name, about): (String, &str)| format!("{name:31} {about}\n");
    commands.chain([("Options, before the condition:".into(), "")]).chain(options).map(line).collect()
}

fn split_word(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_word_counts_only_alone() {
        let goal = |condition: &str| Command::SetGoal(condition.parse().unwrap());
        for (line, expected) in [
            ("/goal", Command::ShowGoal),
            ("/goal\u{3000}CANCEL ", Command::ClearGoal),
            ("/goal stop the leak", goal("stop the leak")),
            ("/goal resume uploads work", goal("resume uploads work")),
            ("/goal resume --rounds 3", Command::Resume(Terms { rounds: Some(3), ..Terms::default() })),
            ("/usr/bin/env is missing", Command::Prompt("/usr/bin/env is missing".into())),
            ("quit smoking", Command::Prompt("quit smoking".into())),
            ("q", Command::Quit),
        ] {
            assert_eq!(Command::parse(line), Ok(expected));
        }
    }
}
