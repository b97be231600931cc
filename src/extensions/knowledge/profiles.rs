//! `.claude/agents/*.md`: kinds of sub-agent, each with a prompt and tools of its own.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{Names, markdown_files, read_markdown};
use crate::{config::Settings, permission::alias_of, text};

const TOOLS: [&str; 7] = ["bash", "read_file", "write_file", "edit_file", "glob", "grep", "web_fetch"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    name: Option<String>,
    description: Option<String>,
    tools: Option<Names>,
    disallowed_tools: Option<Names>,
}

pub struct Profile {
    pub file: PathBuf,
    pub about: String,
    pub prompt: String,
    /// `None` for all of the base tools.
    pub tools: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Profiles {
    pub by_name: BTreeMap<String, Profile>,
    pub complaints: Vec<String>,
}

impl Profiles {
    pub fn find(settings: &Settings) -> Self {
        let mut found = Self::default();
        for file in settings.roots.iter().flat_map(|root| markdown_files(&root.join(".claude/agents"))) {
            match read(&file) {
                Ok(profile) => found.by_name.extend(profile),
                Err(why) => found.complaints.push(format!("The agent {} is skipped: {why}", file.display())),
            }
        }
        found
    }
}

/// `None` for a file with no description, such as a README.
fn read(file: &Path) -> Result<Option<(String, Profile)>, String> {
    let (Fields { name, description, tools, disallowed_tools }, prompt) = read_markdown(file)?;
    let names = |list: &Option<Names>, tool: &str| {
        list.as_ref()
            .map(|list| list.items().iter().any(|item| item == "*" || item.split('(').next() == Some(alias_of(tool))))
    };
    let allowed = TOOLS
        .into_iter()
        .filter(|tool| names(&tools, tool) != Some(false) && names(&disallowed_tools, tool) != Some(true));
    let tools = (tools.is_some() || disallowed_tools.is_some()).then(|| allowed.map(str::to_owned).collect());
    let name = name.unwrap_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into());
    Ok(description.map(|about| {
        (text::brief(&name, 64), Profile { file: file.to_owned(), about: text::brief(&about, 200), prompt, tools })
    }))
}
