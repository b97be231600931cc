//! What the keys do. One table gives each action its name in the settings, its key and its line in the help.

use std::collections::BTreeMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Pause,
    ClearGoal,
    AdoptCheck,
    Details,
    Rounds,
    Team,
    Search,
    Editor,
    Newline,
    CopyReply,
    CopyCode,
    Mouse,
    PageUp,
    PageDown,
    Top,
    Bottom,
    Help,
}

pub const ACTIONS: [(Action, &str, &str, &str); 17] = [
    (Action::Pause, "pause", "esc", "interrupt, and pause the goal"),
    (Action::ClearGoal, "clear_goal", "ctrl+g", "clear the goal; again, set it anew"),
    (Action::AdoptCheck, "adopt_check", "f3", "make the command that now passes a check"),
    (Action::Details, "details", "ctrl+o", "open or fold results"),
    (Action::Rounds, "rounds", "ctrl+r", "rounds, with diff and rewind"),
    (Action::Team, "team", "ctrl+t", "teammates, tasks and workflows"),
    (Action::Search, "search", "ctrl+f", "search the transcript"),
    (Action::Editor, "editor", "ctrl+e", "edit the draft in $EDITOR"),
    (Action::Newline, "newline", "ctrl+j", "new line (Alt+Enter too)"),
    (Action::CopyReply, "copy_reply", "ctrl+y", "copy the last reply"),
    (Action::CopyCode, "copy_code", "alt+y", "copy its last code block"),
    (Action::Mouse, "mouse", "f2", "free the mouse for selecting"),
    (Action::PageUp, "page_up", "pageup", "scroll back"),
    (Action::PageDown, "page_down", "pagedown", "scroll on"),
    (Action::Top, "top", "ctrl+home", "go to the start"),
    (Action::Bottom, "bottom", "ctrl+end", "follow the end"),
    (Action::Help, "help", "f1", "this help"),
];

const NAMED_KEYS: [(&str, KeyCode); 10] = [
    ("Esc", KeyCode::Esc),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
    ("Insert", KeyCode::Insert),
];

const MODIFIERS: [(&str, KeyModifiers); 3] =
    [("Ctrl", KeyModifiers::CONTROL), ("Alt", KeyModifiers::ALT), ("Shift", KeyModifiers::SHIFT)];

type Key = (KeyCode, KeyModifiers);

pub struct Keymap(Vec<(Action, Key)>);

fn named<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
}

fn parse(text: &str) -> Option<Key> {
    let text = text.to_lowercase();
    let mut parts = text.split(['+', '-']).map(str::trim).rev();
    let name = parts.next()?;
    let modifiers = parts.try_fold(KeyModifiers::NONE, |all, part| Some(all | named(&MODIFIERS, part)?))?;
    let function = || name.strip_prefix('f')?.parse().ok().filter(|n| (1..=24).contains(n)).map(KeyCode::F);
    // A plain letter could no longer be typed, and these others are Ctrl+C, Tab, Enter and Ctrl+Z.
    let is_free = |c: &char| {
        let is_reserved = modifiers == KeyModifiers::CONTROL && "cimz".contains(*c);
        modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) && !is_reserved
    };
    let code =
        named(&NAMED_KEYS, name).or_else(function).or_else(|| name.parse().ok().filter(is_free).map(KeyCode::Char))?;
    Some((code, modifiers))
}

impl Keymap {
    pub fn new(changes: &BTreeMap<String, String>) -> Result<Self, String> {
        let names = ACTIONS.map(|(_, name, ..)| name);
        if let Some(unknown) = changes.keys().find(|name| !names.contains(&name.as_str())) {
            return Err(format!("keys: there is no action `{unknown}`; there are {}", names.join(", ")));
        }
        let mut bound: Vec<(Action, Key)> = Vec::new();
        for (action, name, default, _) in ACTIONS {
            let text = changes.get(name).map_or(default, String::as_str);
            let key = parse(text).ok_or_else(|| {
                format!("keys: `{text}` can't be used for {name}; write a key such as ctrl+k, alt+x or f5")
            })?;
            // A key that the user has given to something else stays theirs.
            if action == Action::AdoptCheck
                && !changes.contains_key(name)
                && changes.values().any(|given| parse(given) == Some(key))
            {
                continue;
            }
            if let Some((_, other, ..)) = ACTIONS.iter().find(|(other, ..)| bound.contains(&(*other, key))) {
                return Err(format!("keys: `{text}` is given to both {other} and {name}; move one of them"));
            }
            bound.push((action, key));
        }
        Ok(Self(bound))
    }

    pub fn action(&self, key: KeyEvent) -> Option<Action> {
        self.0.iter().find(|(_, bound)| *bound == (key.code, key.modifiers)).map(|(action, _)| *action)
    }

    /// Such as `Ctrl+G`.
    pub fn label(&self, action: Action) -> String {
        let Some((_, (code, modifiers))) = self.0.iter().find(|(bound, _)| *bound == action) else {
            return String::new();
        };
        let name = NAMED_KEYS
            .iter()
            .find(|(_, known)| known == code)
            .map_or_else(|| code.to_string().to_uppercase(), |(name, _)| (*name).to_owned());
        MODIFIERS
            .iter()
            .filter(|(_, flag)| modifiers.contains(*flag))
            .map(|(name, _)| format!("{name}+"))
            .chain([name])
            .collect()
    }
}

pub fn is_ctrl(key: KeyEvent, letter: char) -> bool {
    (key.code, key.modifiers) == (KeyCode::Char(letter), KeyModifiers::CONTROL)
}

/// The character that a key would type.
pub fn typed(key: KeyEvent) -> Option<char> {
    key.code.as_char().filter(|_| (key.modifiers - KeyModifiers::SHIFT).is_empty())
}
