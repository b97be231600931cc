//! What an agent knows beyond its conversation: instructions, skills, memory and its own plan.

mod instructions;
mod memory;
mod nested;
mod profiles;
mod skills;
mod todos;

pub use instructions::Instructions;
pub use memory::Memory;
pub use nested::NestedInstructions;
use std::path::{Path, PathBuf};

pub use profiles::Profiles;
use serde::{Deserialize, de::DeserializeOwned};
pub use skills::Skills;
pub use todos::Todos;

use crate::{config::Settings, disk, text};

const LARGEST_FILE: u64 = 1 << 20;
const DEEPEST_FOLDER: usize = 5;

/// Each file of instructions, skills, commands and agents that a session would read, and what it would take from it.
pub fn inventory(settings: &Settings) -> Vec<(PathBuf, String)> {
    let (instructions, skills, agents) =
        (Instructions::read(settings), skills::Found::new(settings), Profiles::find(settings));
    let mut files = instructions.inventory();
    files.extend(skills.by_name.iter().map(|(name, skill)| (skill.file.clone(), format!("/{name}"))));
    files.extend(agents.by_name.iter().map(|(name, agent)| (agent.file.clone(), format!("the agent {name}"))));
    let complaints = [instructions.complaints, skills.complaints, agents.complaints].concat();
    files.extend(complaints.into_iter().map(|complaint| (PathBuf::new(), complaint)));
    files
}

/// Those in a folder and below it, in order.
fn markdown_files(folder: &Path) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).follow_links(true).max_depth(Some(DEEPEST_FOLDER)).sort_by_file_path(Path::cmp);
    let paths = walk.build().flatten().map(ignore::DirEntry::into_path);
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "md") && path.is_file()).collect()
}

/// A Markdown file's front matter and body. A link to any other kind of file, such as a key, is refused.
fn read_markdown<T: DeserializeOwned + Default>(path: &Path) -> Result<(T, String), String> {
    let path = path.canonicalize().map_err(|error| error.to_string())?;
    if path.extension().is_none_or(|ending| ending != "md")
        || path.metadata().is_ok_and(|file| file.len() > LARGEST_FILE)
    {
        return Err("it is over 1 MiB, or a link to something else".into());
    }
    front_matter(&disk::read_optional(&path).map_err(|error| error.to_string())?.unwrap_or_default())
}

/// A list, which people also write on one line with commas.
#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    List(Vec<String>),
    Line(String),
}

impl Names {
    fn items(&self) -> Vec<String> {
        match self {
            Self::List(items) => items.clone(),
            Self::Line(line) => {
                // A comma inside braces is part of a glob.
                let mut depth = 0;
                let separates = |c| {
                    depth += i32::from(c == '{') - i32::from(c == '}');
                    c == ',' && depth == 0
                };
                line.split(separates).map(|item| item.trim().to_owned()).collect()
            }
        }
    }
}

/// The YAML between a Markdown file's two `---` lines, and the rest.
fn front_matter<T: DeserializeOwned + Default>(content: &str) -> Result<(T, String), String> {
    let content = text::with_lf(content);
    let mut lines = content.trim_start().split_inclusive('\n');
    if lines.next().map(str::trim_end) != Some("---") {
        return Ok((T::default(), content));
    }
    let length =
        lines.clone().position(|line| line.trim_end() == "---").ok_or("its front matter has no closing ---")?;
    let yaml: String = lines.by_ref().take(length).collect();
    let fields = serde_saphyr::from_str::<Option<T>>(&yaml).or_else(|error| {
        serde_saphyr::from_str(&yaml.lines().map(quote_prose).collect::<String>()).map_err(|_| error.to_string())
    });
    let fields = fields.map_err(|error| text::brief(error.lines().next().unwrap_or_default(), 200))?;
    Ok((fields.unwrap_or_default(), lines.skip(1).collect::<String>().trim().to_owned()))
}

/// `description: Use when: x` and `argument-hint: [a] [b]` aren't YAML, but files for Claude Code have them.
fn quote_prose(line: &str) -> String {
    match line.split_once(": ") {
        Some(("argument-hint", _)) => String::new(),
        Some((name, value))
            if !name.starts_with([' ', '-'])
                && !value.starts_with(['>', '|', '"', '\'', '[', '{'])
                && !matches!(value.trim(), "true" | "false" | "") =>
        {
            format!("{name}: {}\n", serde_json::json!(value))
        }
        _ => format!("{line}\n"),
    }
}
