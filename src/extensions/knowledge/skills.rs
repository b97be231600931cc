//! Skills: only names and descriptions are in the prompt, and a body loads on demand.

use std::{
    collections::BTreeMap,
    fmt::Write,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use regex_lite::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    agent::{Context, Effect, Extension, Hook, Reaction, Tool, ToolRegistry, ToolResult},
    disk,
    protocol::{Event, lead_in},
    text,
};

const PROJECT_FOLDERS: [&str; 4] = ["skills", ".goalgate/skills", ".agents/skills", ".claude/skills"];
const LARGEST_FILE: u64 = 1 << 20;
const LONGEST_BODY: usize = 50_000;
/// The descriptions share this much of the prompt.
const INDEX_CHARACTERS: usize = 20_000;
const MOST_LISTED: usize = 300;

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

struct Skill {
    folder: PathBuf,
    about: String,
    for_model: bool,
    for_user: bool,
}

pub struct Skills {
    skills: BTreeMap<String, Skill>,
    complaints: Vec<String>,
}

fn read(folder: &Path) -> Result<(Fields, String), String> {
    let path = folder.join("SKILL.md").canonicalize().map_err(|error| error.to_string())?;
    if path.extension().is_none_or(|extension| extension != "md")
        || path.metadata().is_ok_and(|file| file.len() > LARGEST_FILE)
    {
        return Err("it is over 1 MiB, or a link to something else".into());
    }
    super::front_matter(&disk::read_optional(&path).map_err(|error| error.to_string())?.unwrap_or_default())
}

impl Skill {
    fn named(folder: &Path) -> Result<(String, Self), String> {
        let (fields, body) = read(folder)?;
        let name = fields.name.unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into());
        let description = fields.description.as_deref().or(body.lines().next()).unwrap_or_default();
        let skill = Self {
            folder: folder.to_owned(),
            about: text::brief(&format!("{description} {}", fields.when_to_use.unwrap_or_default()), 1024),
            for_model: !fields.disable_model_invocation,
            for_user: fields.user_invocable != Some(false),
        };
        Ok((text::brief(&name, 64).replace(' ', "-"), skill))
    }
}

impl Skills {
    /// Where two have the same name, the project's wins.
    pub fn find(folder: &Path, config: &Path) -> Self {
        let mut found = Self { skills: BTreeMap::new(), complaints: Vec::new() };
        let roots = PROJECT_FOLDERS.iter().map(|name| folder.join(name)).chain([config.join("skills")]);
        let folders = roots.flat_map(|root| disk::entries(&root)).map(|entry| entry.path());
        for folder in folders.filter(|folder| folder.join("SKILL.md").exists()) {
            match Skill::named(&folder) {
                Ok((name, skill)) => {
                    found.skills.entry(name).or_insert(skill);
                }
                Err(why) => found.complaints.push(format!("The skill {}/SKILL.md is skipped: {why}", folder.display())),
            }
        }
        found
    }

    fn load(&self, name: &str, may_use: impl Fn(&Skill) -> bool) -> Result<String, String> {
        let Some(skill) = self.skills.get(name).filter(|skill| may_use(skill)) else {
            return Err(format!("There is no skill called {name}."));
        };
        let (_, body) = read(&skill.folder)?;
        let folder = skill.folder.to_string_lossy();
        let body = body.replace("${CLAUDE_SKILL_DIR}", &folder);
        Ok(format!(
            "{}{name}; its files are in {folder} ]\n{}",
            lead_in::SKILL,
            text::head_and_tail(&body, LONGEST_BODY)
        ))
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

    async fn command(self: Arc<Self>, name: &str, arguments: &str, _: &Arc<Context>) -> Result<Reaction, String> {
        let body = self.load(name, |skill| skill.for_user)?;
        let filled = fill_in(&body, arguments).map_err(|error| error.to_string())?;
        Ok(Reaction::Prompt(format!("/{name} {arguments}\n\n{filled}")))
    }
}

/// `$ARGUMENTS` is all of them, `$ARGUMENTS[1]` or `$1` is one, and a backslash keeps a `$` as it is.
fn fill_in(body: &str, arguments: &str) -> Result<String, regex_lite::Error> {
    let words = shlex::split(arguments).unwrap_or_default();
    let placeholder = Regex::new(r"(?<escape>\\)?\$(?:ARGUMENTS\[(?<long>\d+)\]|(?<short>\d+)|ARGUMENTS)")?;
    let value = |found: &Captures<'_>| {
        if found.name("escape").is_some() {
            return found[0][1..].to_owned();
        }
        let Some(index) = found.name("long").or(found.name("short")) else { return arguments.to_owned() };
        let word = index.as_str().parse().ok().and_then(|index: usize| words.get(index));
        word.map_or(&found[0], String::as_str).to_owned()
    };
    Ok(placeholder.replace_all(body, value).into_owned())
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

    async fn run(&self, input: Input, _: &str, _: &Arc<Context>) -> ToolResult {
        Ok(self.0.load(&input.name, |skill| skill.for_model)?.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_in_unless_escaped_or_out_of_range() {
        let filled = fill_in(r"$ARGUMENTS: $0, $ARGUMENTS[1], $2, \$1.00", "a 'b c'");
        assert_eq!(filled.unwrap(), "a 'b c': a, b c, $2, $1.00");
    }
}
