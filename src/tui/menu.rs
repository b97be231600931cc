//! Completions: `/` for commands and `@` for paths.

use goalgate::{protocol::SLASH_COMMANDS, workspace::Tree};

use super::input::Input;

const MOST_ITEMS: usize = 50;
const MOST_FILES: usize = 200_000;

/// The commands that the dashboard serves itself.
const OWN_COMMANDS: [(&str, &str, &str); 11] = [
    ("/report", "", "show and copy the text for a pull request"),
    ("/cost", "", "what this session has used"),
    ("/new", "", "start a new session; this one is kept"),
    ("/clear", "", "the same"),
    ("/rounds", "", "each round's reason, checks and diff"),
    ("/team", "", "teammates, tasks, plans, workflows and schedules"),
    ("/copy", "[code]", "copy the last reply, or its last code block"),
    ("/export", "[FILE]", "save the transcript as Markdown"),
    ("/resume", "", "open another session"),
    ("/help", "", "keys and commands"),
    ("/quit", "", "leave; an active goal is kept"),
];

pub fn commands<'a>() -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
    SLASH_COMMANDS.iter().copied().chain(OWN_COMMANDS)
}

/// Whether only the dashboard can serve this command, named without its slash.
pub fn is_own_command(name: &str) -> bool {
    OWN_COMMANDS.iter().any(|(own, ..)| own.strip_prefix('/') == Some(name))
}

/// The menu would list paths, if it had them.
pub struct NeedsFiles;

#[derive(Default)]
pub struct Item {
    pub text: String,
    pub arguments: String,
    pub about: String,
}

#[derive(Default)]
pub struct Menu {
    pub items: Vec<Item>,
    pub selected: usize,
    /// Characters before the caret that a choice replaces.
    replaces: usize,
    /// The workspace's files, from the first `@` until the next message.
    pub files: Option<Vec<String>>,
    /// Commands that extensions have added, and what they do.
    pub extensions: Vec<(String, String)>,
}

impl Menu {
    /// Follows the input.
    pub fn refresh(&mut self, input: &Input) -> Option<NeedsFiles> {
        self.selected = 0;
        self.items = Vec::new();
        if let Some(typed) = input.single_line().filter(|line| line.starts_with('/') && !line.ends_with(' ')) {
            self.items = self.commands_starting(typed);
            self.replaces = typed.chars().count();
        }
        let word = input.before_caret().rsplit(char::is_whitespace).next().unwrap_or_default();
        let typed = word.strip_prefix('@')?;
        let Some(files) = &self.files else {
            self.files = Some(Vec::new());
            return Some(NeedsFiles);
        };
        self.items = files_holding(files, typed);
        self.replaces = word.chars().count();
        None
    }

    fn commands_starting(&self, typed: &str) -> Vec<Item> {
        let extensions = self.extensions.iter().map(|(name, about)| (name.as_str(), "", about.as_str()));
        let matching = commands().chain(extensions).filter(|(name, ..)| name.starts_with(typed));
        matching
            .map(|(text, arguments, about)| Item {
                text: text.into(),
                arguments: arguments.into(),
                about: about.into(),
            })
            .collect()
    }

    pub fn is_open(&self) -> bool {
        !self.items.is_empty()
    }

    pub fn select_next(&mut self) {
        self.selected = (self.selected + 1) % self.items.len();
    }

    pub fn select_previous(&mut self) {
        self.selected = self.selected.checked_sub(1).unwrap_or(self.items.len() - 1);
    }

    /// Whether the choice is already typed out, so that Enter should send it.
    pub fn is_typed_out(&self, input: &Input) -> bool {
        self.items.get(self.selected).is_none_or(|item| input.before_caret().ends_with(&item.text))
    }

    pub fn accept(&mut self, input: &mut Input) {
        if let Some(item) = self.items.get(self.selected) {
            input.replace_before_caret(self.replaces, &format!("{} ", item.text));
        }
        self.items.clear();
    }
}

/// Names that start with the text come first, and then the shortest paths.
fn files_holding(files: &[String], typed: &str) -> Vec<Item> {
    let wanted = typed.to_lowercase();
    let rank = |path: &str| {
        let lower = path.to_lowercase();
        let name = lower.rsplit('/').next().unwrap_or_default();
        lower.contains(&wanted).then(|| (!name.starts_with(&wanted), path.len()))
    };
    let mut found: Vec<_> = files.iter().filter_map(|path| Some((rank(path)?, path))).collect();
    found.sort_unstable();
    found
        .iter()
        .take(MOST_ITEMS)
        .map(|(_, path)| Item {
            text: if path.contains(' ') { format!("@\"{path}\"") } else { format!("@{path}") },
            ..Item::default()
        })
        .collect()
}

pub fn list_files(tree: &Tree) -> Vec<String> {
    tree.files().take(MOST_FILES).collect()
}
