//! Skills and commands: only names and descriptions are in the prompt, and a body loads on demand.

use std::{
    collections::BTreeMap,
    fmt::Write,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
use regex_lite::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{markdown_files, read_markdown};
use crate::{
    agent::{Context, Effect, Extension, Hook, Reaction, Spawner, Tool, ToolRegistry, ToolResult},
    config::Settings,
    disk,
    protocol::{Event, lead_in},
    text,
};

const PROJECT_FOLDERS: [&str; 4] = ["skills", ".goalgate/skills", ".agents/skills", ".claude/skills"];
const LONGEST_BODY: usize = 50_000;
/// The descriptions share this much of the prompt.
const INDEX_CHARACTERS: usize = 20_000;
const MOST_LISTED: usize = 300;

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| text::pattern(r"(?<escape>\\)?\$(?:ARGUMENTS\[(?<long>\d+)\]|(?<short>\d+)|ARGUMENTS)"));
/// An exclamation mark that ends a word, or stands in a code span, starts no command.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| text::pattern(r"(?:^|[\s(:=])!`(?<command>[^`\n]+)`"));

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Fields {
    name: Option<String>,
    description: Option<String>,
    #[serde(rename = "when_to_use")]
    when_to_use: Option<String>,
    disable_model_invocation: bool,
    user_invocable: Option<bool>,
}

pub(super) struct Skill {
    pub file: PathBuf,
    about: String,
    for_model: bool,
    for_user: bool,
}

impl Skill {
    /// A command is a skill in one file. The model is told of it only if it describes itself.
    fn read(file: &Path) -> Result<(String, Self), String> {
        let (fields, body): (Fields, _) = read_markdown(file)?;
        let is_command = !file.ends_with("SKILL.md");
        let own_name = if is_command { file.file_stem() } else { file.parent().and_then(Path::file_name) };
        let name = fields
            .name
            .filter(|_| !is_command)
            .unwrap_or_else(|| own_name.unwrap_or_default().to_string_lossy().into());
        let description = fields.description.as_deref().or(body.lines().next()).unwrap_or_default();
        let skill = Self {
            file: file.to_owned(),
            about: text::brief(&format!("{description} {}", fields.when_to_use.unwrap_or_default()), 1024),
            for_model: !fields.disable_model_invocation && (!is_command || fields.description.is_some()),
            for_user: fields.user_invocable != Some(false),
        };
        Ok((text::brief(&name, 64).replace(' ', "-"), skill))
    }
}

#[derive(Default)]
pub(super) struct Found {
    pub by_name: BTreeMap<String, Skill>,
    pub complaints: Vec<String>,
}

impl Found {
    /// Where two have the same name, the one nearest to the working folder wins, and the user's own comes last.
    pub fn new(settings: &Settings) -> Self {
        let mut found = Self::default();
        for root in settings.roots.iter().rev() {
            for name in PROJECT_FOLDERS {
                found.add_skills(&root.join(name));
            }
            let commands = root.join(".claude/commands");
            for file in markdown_files(&commands) {
                let subfolders =
                    file.parent().and_then(|folder| folder.strip_prefix(&commands).ok()).into_iter().flatten();
                found.add(&file, &subfolders.map(|part| format!("{}:", part.display())).collect::<String>());
            }
        }
        found.add_skills(&settings.dirs.config.join("skills"));
        found
    }

    fn add_skills(&mut self, folder: &Path) {
        for file in disk::entries(folder).map(|entry| entry.path().join("SKILL.md")).filter(|file| file.exists()) {
            self.add(&file, "");
        }
    }

    fn add(&mut self, file: &Path, prefix: &str) {
        match Skill::read(file) {
            Ok((name, skill)) => drop(self.by_name.entry(format!("{prefix}{name}")).or_insert(skill)),
            Err(why) => self.complaints.push(format!("The skill {} is skipped: {why}", file.display())),
        }
    }
}

pub struct Skills {
    skills: BTreeMap<String, Skill>,
    complaints: Vec<String>,
    runner: Arc<dyn Spawner>,
}

impl Skills {
    pub fn new(settings: &Settings, runner: Arc<dyn Spawner>) -> Self {
        let Found { by_name, complaints } = Found::new(settings);
        Self { skills: by_name, complaints, runner }
    }

    /// Its text, with the arguments filled in if the user gave any, and each command replaced by its output.
    async fn load(&self, name: &str, arguments: Option<&str>, context: &Arc<Context>) -> Result<String, String> {
        let may_use = |skill: &&Skill| if arguments.is_some() { skill.for_user } else { skill.for_model };
        let skill = self.skills.get(name).filter(may_use).ok_or_else(|| format!("There is no skill called {name}."))?;
        let (_, body): (Fields, _) = read_markdown(&skill.file)?;
        let folder = skill.file.parent().unwrap_or(&skill.file).to_string_lossy();
        let body = text::head_and_tail(&body, LONGEST_BODY).replace("${CLAUDE_SKILL_DIR}", &folder);
        let fill = |part: &str, place| arguments.map_or(part.to_owned(), |arguments| fill_in(part, arguments, place));
        let mut text = format!("{}{name}; its files are in {folder} ]\n", lead_in::SKILL);
        let mut done = 0;
        for found in COMMAND.captures_iter(&body) {
            let Some(command) = found.name("command") else { continue };
            text += &fill(&body[done..command.start() - "!`".len()], Place::Prose);
            let output = self.runner.run_as(context, &fill(command.as_str(), Place::Command)).await;
            text += output.content.strip_prefix("exit_code=0\n").unwrap_or(&output.content).trim_end();
            done = command.end() + 1;
        }
        Ok(text + &fill(&body[done..], Place::Prose))
    }
}

impl Hook for Skills {}

#[async_trait]
impl Extension for Skills {
    fn register(self: Arc<Self>, tools: &ToolRegistry, system: &mut String, lead: &Arc<Context>) {
        let offered = self.skills.iter().filter(|(_, skill)| skill.for_model);
        let room = (INDEX_CHARACTERS / self.skills.len().max(1)).max(60);
        if offered.clone().count() > MOST_LISTED {
            let text =
                format!("Only the first {MOST_LISTED} skills are listed for the model. The rest still work as /NAME.");
            lead.events.emit(Event::notice(text));
        }
        let index: String = offered
            .take(MOST_LISTED)
            .map(|(name, skill)| format!("\n- {name}: {}", text::brief(&skill.about, room)))
            .collect();
        if !index.is_empty() {
            let _ = write!(system, "\n\nSkills, for load_skill:{index}");
        }
        for complaint in &self.complaints {
            lead.events.emit(Event::notice(complaint));
        }
        tools.add(LoadSkill(self));
    }

    fn commands(&self) -> Vec<(String, String)> {
        let offered = self.skills.iter().filter(|(_, skill)| skill.for_user);
        offered.map(|(name, skill)| (format!("/{name}"), text::brief(&skill.about, 100))).collect()
    }

    async fn command(self: Arc<Self>, name: &str, arguments: &str, lead: &Arc<Context>) -> Result<Reaction, String> {
        let filled = self.load(name, Some(arguments), lead).await?;
        Ok(Reaction::Prompt(format!("/{name} {arguments}\n\n{filled}")))
    }
}

#[derive(Clone, Copy)]
enum Place {
    Prose,
    /// What is filled in must stay words, whatever it holds.
    Command,
}

/// `$ARGUMENTS` is all of them, `$ARGUMENTS[1]` or `$1` is one, and a backslash keeps a `$` as it is.
fn fill_in(body: &str, arguments: &str, place: Place) -> String {
    let words = shlex::split(arguments).unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
    let value = |found: &Captures<'_>| {
        let index =
            found.name("long").or(found.name("short")).map(|index| index.as_str().parse().unwrap_or(usize::MAX));
        let (chosen, as_prose) = match index.map(|index| words.get(index)) {
            _ if found.name("escape").is_some() => return found[0].replacen('\\', "", 1),
            Some(None) => return found[0].to_owned(),
            Some(Some(word)) => (std::slice::from_ref(word), word.as_str()),
            None => (&words[..], arguments),
        };
        match place {
            Place::Prose => as_prose.to_owned(),
            Place::Command => {
                let quoted = shlex::try_join(chosen.iter().map(String::as_str)).unwrap_or_default();
                // Inside the command's own quotes, those are closed around it.
                let quote = open_quote(&body[..found.get(0).map_or(0, |whole| whole.start())]);
                quote
                    .map_or(quoted, |quote| format!("{quote}{}{quote}", shlex::try_quote(as_prose).unwrap_or_default()))
            }
        }
    };
    PLACEHOLDER.replace_all(body, value).into_owned()
}

/// The quote that is open at the end of this much of a command.
fn open_quote(start: &str) -> Option<char> {
    ['"', '\'']
        .into_iter()
        .find(|quote| shlex::split(start).is_none() && shlex::split(&format!("{start}{quote}")).is_some())
}

struct LoadSkill(Arc<Skills>);

#[derive(Deserialize, JsonSchema)]
struct Input {
    name: String,
}

impl Tool for LoadSkill {
    type Input = Input;
    const NAME: &'static str = "load_skill";
    const DESCRIPTION: &'static str = "Load a listed skill's instructions, before doing work that it covers.";

    fn effect(&self, _: Self::Input) -> Effect {
        Effect::Internal
    }

    async fn run(&self, input: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        Ok(self.0.load(&input.name, None, context).await?.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_in_unless_escaped_or_out_of_range() {
        let filled = fill_in(r"$ARGUMENTS: $0, $ARGUMENTS[1], $2, \$1.00", "a 'b c'", Place::Prose);
        assert_eq!(filled, "a 'b c': a, b c, $2, $1.00");
    }

    #[test]
    fn an_argument_stays_a_word_in_a_command() {
        for command in ["show $0", "show \"$0\"", "show '$0'"] {
            let filled = fill_in(command, r#""a; \"b' $(c)""#, Place::Command);
            assert_eq!(shlex::split(&filled).unwrap(), ["show", "a; \"b' $(c)"]);
        }
    }
}
