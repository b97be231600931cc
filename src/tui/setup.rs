//! The first-run form. It contacts nothing until the user asks it to.

use std::io;

use crossterm::event::{Event as TerminalInput, KeyCode, KeyEvent};
use futures_util::future::OptionFuture;
use goalgate::{
    config::{ConfigError, Dirs, Provider, Source, Sources, Trust, Variables},
    model::{Models, probe_with_tool},
    text,
};
use ratatui::{Frame, layout::Rect, text::Span};

use super::{
    input::Input,
    keys::is_ctrl,
    panes::{framed, hints, take_bottom, take_left, take_top},
    render::{self, Row, span},
    terminal::Terminal,
    theme::{self, ACCENT, BAD, BOLD, DIM, PLAIN, SELECTED},
};
use crate::signals::Signals;

const LABEL_WIDTH: u16 = 12;

pub enum SetUp {
    Saved,
    Demo,
    Quit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Provider,
    Address,
    Key,
    Model,
    Agent,
    Save,
    Demo,
}

const WORKERS: [(&str, Option<Provider>); 3] = [
    ("Anthropic-compatible", Some(Provider::Anthropic)),
    ("OpenAI-compatible", Some(Provider::OpenAi)),
    ("Your agent", None),
];

pub struct Form {
    /// `None` for an agent that the user has.
    provider: Option<Provider>,
    agent: Input,
    address: Input,
    key: Input,
    model: Input,
    focus: usize,
    /// What is happening, or what went wrong.
    status: Result<String, String>,
    /// Where the settings will go, for people.
    place: String,
}

impl Form {
    pub fn new(place: String) -> Self {
        let address = Input::new("empty for the provider's own, or http://localhost:11434");
        let key = Input::new("none for a local server").masked();
        let model = Input::new("such as claude-sonnet-5-6");
        let agent = Input::new("claude, codex, opencode, gemini, or a command");
        Self {
            provider: Some(Provider::Anthropic),
            agent,
            address,
            key,
            model,
            focus: 0,
            status: Ok(String::new()),
            place,
        }
    }

    fn order(&self) -> &'static [Field] {
        match self.provider {
            Some(_) => &[Field::Provider, Field::Address, Field::Key, Field::Model, Field::Save, Field::Demo],
            None => &[Field::Provider, Field::Agent, Field::Save, Field::Demo],
        }
    }

    fn focused_input(&mut self) -> Option<&mut Input> {
        match self.order()[self.focus] {
            Field::Address => Some(&mut self.address),
            Field::Key => Some(&mut self.key),
            Field::Model => Some(&mut self.model),
            Field::Agent => Some(&mut self.agent),
            Field::Provider | Field::Save | Field::Demo => None,
        }
    }

    /// Returns the button that was pressed, if one was.
    fn key(&mut self, key: KeyEvent) -> Option<Field> {
        match (key.code, self.order()[self.focus]) {
            (KeyCode::Enter, Field::Model | Field::Agent | Field::Save) => return Some(Field::Save),
            (KeyCode::Enter, Field::Demo) => return Some(Field::Demo),
            (KeyCode::Enter | KeyCode::Tab | KeyCode::Down, _) | (KeyCode::Right, Field::Save) => {
                self.focus = (self.focus + 1) % self.order().len();
            }
            (KeyCode::BackTab | KeyCode::Up, _) | (KeyCode::Left, Field::Demo) => {
                self.focus = (self.focus + self.order().len() - 1) % self.order().len();
            }
            (KeyCode::Left | KeyCode::Right | KeyCode::Char(' '), Field::Provider) => {
                let at = WORKERS.iter().position(|(_, provider)| *provider == self.provider).unwrap_or(0);
                let step = if key.code == KeyCode::Left { WORKERS.len() - 1 } else { 1 };
                self.provider = WORKERS[(at + step) % WORKERS.len()].1;
            }
            _ => self.focused_input()?.key(key),
        }
        None
    }

    fn dotenv(&self) -> String {
        let values = match self.provider {
            None => vec![("GOALGATE_AGENT", self.agent.text())],
            Some(provider) => vec![
                ("GOALGATE_PROVIDER", if provider == Provider::OpenAi { "openai" } else { "" }.to_owned()),
                (provider.url_name(), self.address.text()),
                (provider.key_names()[0], self.key.text()),
                ("MODEL_ID", self.model.text()),
            ],
        };
        values
            .iter()
            .filter(|(_, value)| !value.trim().is_empty())
            .map(|(name, value)| format!("{name}='{}'\n", value.trim().replace('\'', r"'\''")))
            .collect()
    }

    fn is_focused(&self, field: Field) -> bool {
        self.order()[self.focus] == field
    }

    fn label(&self, name: &str, field: Field) -> Span<'static> {
        if self.is_focused(field) {
            span(format!("› {name:10}"), ACCENT.bold())
        } else {
            span(format!("  {name:10}"), PLAIN)
        }
    }

    fn providers(&self) -> Row {
        let option = |(name, provider)| {
            let (mark, style) = if self.provider == provider { ('●', BOLD) } else { ('○', DIM) };
            span(format!("{mark} {name}  "), style)
        };
        Row::cut([self.label("Provider", Field::Provider)].into_iter().chain(WORKERS.map(option)).collect())
    }

    fn buttons(&self) -> Row {
        let button = |name: &str, field| {
            span(format!("[ {name} ]"), if self.is_focused(field) { SELECTED.bold() } else { PLAIN })
        };
        Row::cut(vec![
            span("  ", PLAIN),
            button("Try and save", Field::Save),
            span("   ", PLAIN),
            button("Watch the demo instead", Field::Demo),
        ])
    }

    pub fn draw(&self, frame: &mut Frame<'_>) {
        let mut area = frame.area();
        let keys = [("Enter", "next"), ("↑↓", "move"), ("←→", "choose"), ("Esc", "quit")];
        hints(&keys, take_bottom(&mut area, 1), frame.buffer_mut());
        let width = area.width.min(76);
        let height = area.height.min(21);
        let area = Rect { x: area.x + (area.width - width) / 2, y: area.y + (area.height - height) / 3, width, height };
        let border = theme::frame(ACCENT).title(theme::title("Welcome to goalgate", ACCENT));
        let mut rest = framed(border, area, frame.buffer_mut());
        let (intro_height, field_height) = if rest.height >= 17 { (4, 2) } else { (0, 1) };

        let intro = [
            Row::blank(),
            Row::of(vec![span("Choose the model, or the agent, that will do the work.", PLAIN)]),
            Row::cut(vec![span(format!("Saved in {}, for your eyes only.", self.place), DIM)]),
        ];
        render::draw_rows(&intro, take_top(&mut rest, intro_height), frame.buffer_mut());
        self.providers().draw(take_top(&mut rest, field_height), frame.buffer_mut());
        for (name, field, input) in [
            ("Address", Field::Address, &self.address),
            ("Key", Field::Key, &self.key),
            ("Model", Field::Model, &self.model),
            ("Agent", Field::Agent, &self.agent),
        ]
        .into_iter()
        .filter(|(_, field, _)| self.order().contains(field))
        {
            let mut line = take_top(&mut take_top(&mut rest, field_height), 1);
            Row::cut(vec![self.label(name, field)]).draw(take_left(&mut line, LABEL_WIDTH), frame.buffer_mut());
            input.draw(frame, line, self.is_focused(field));
        }
        let status = match &self.status {
            Ok(doing) => span(doing, ACCENT),
            Err(why) => span(why, BAD),
        };
        let closing = [self.buttons(), Row::blank(), Row::led(span("  ", PLAIN), vec![status])];
        render::draw_rows(&closing, rest, frame.buffer_mut());
    }
}

/// Sends one small request with these settings, and saves them if it is answered.
async fn try_and_save(dotenv: String, dirs: &Dirs) -> Result<(), String> {
    let mut variables = Variables::default();
    variables.read_dotenv(Source::User, &dotenv)?;
    let sources = Sources::fixed(dirs.home.clone(), dirs.clone(), variables);
    let settings =
        Trust::load(&dirs.home, dirs).and_then(|trust| sources.resolve(&trust)).map_err(|error| match error {
            ConfigError::Missing("MODEL_ID") => "Give the model's id, or the agent's name.".to_owned(),
            ConfigError::Missing(_) => "Give a key, or the address of a server that needs none.".to_owned(),
            ConfigError::BadValue { expected, .. } => format!("Give {expected}."),
            error => error.to_string(),
        })?;
    let tried = match settings.agent() {
        Some(_) => settings.find_agent().map_err(|error| error.to_string()),
        None => probe_with_tool(&*Models::from_settings(&settings).worker).await.map(drop),
    };
    tried.map_err(|error| {
        // The remedy names settings, which this form has its own words for.
        let cause = error.split(" (check ").next().and_then(|cause| cause.split("; check ").next());
        settings.secrets().mask(cause.unwrap_or_default()).into_owned()
    })?;
    dirs.add_to_dotenv(&dotenv).map_err(|error| format!("Can't save {error}"))
}

pub async fn set_up(dirs: &Dirs) -> io::Result<SetUp> {
    let mut signals = Signals::listen()?;
    let mut terminal = Terminal::take()?;
    let mut form = Form::new(dirs.abbreviate(&dirs.config.join(".env")));
    let mut trying = None;
    loop {
        terminal.draw(|frame| form.draw(frame))?;
        let input = tokio::select! {
            () = signals.stop() => return Ok(SetUp::Quit),
            input = terminal.input() => input?,
            Some(tried) = OptionFuture::from(trying.as_mut()) => {
                let Err(why) = tried else { return Ok(SetUp::Saved) };
                form.status = Err(why);
                trying = None;
                continue;
            }
        };
        match input {
            TerminalInput::Key(key) if key.code == KeyCode::Esc && trying.is_some() => {
                form.status = Ok(String::new());
                trying = None;
            }
            TerminalInput::Key(key) if key.code == KeyCode::Esc || is_ctrl(key, 'c') => return Ok(SetUp::Quit),
            TerminalInput::Key(key) if is_ctrl(key, 'z') => terminal.suspend().await?,
            TerminalInput::Key(key) => match form.key(key) {
                Some(Field::Demo) => return Ok(SetUp::Demo),
                Some(_) => {
                    form.status = Ok("Trying…".into());
                    trying = Some(Box::pin(try_and_save(form.dotenv(), dirs)));
                }
                None => {}
            },
            TerminalInput::Paste(pasted) => {
                if let Some(input) = form.focused_input() {
                    input.paste(&text::one_line(&pasted));
                }
            }
            _ => {}
        }
    }
}
