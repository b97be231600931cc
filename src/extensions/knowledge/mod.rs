//! What an agent knows beyond its conversation: instructions, skills, memory and its own plan.

mod instructions;
mod memory;
mod nested;
mod skills;
mod todos;

pub use instructions::Instructions;
pub use memory::Memory;
pub use nested::NestedInstructions;
use serde::de::DeserializeOwned;
pub use skills::Skills;
pub use todos::Todos;

use crate::text;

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

/// `description: Use when: x` and `argument-hint: [a] [b]` aren't YAML, but skills for Claude Code have them.
fn quote_prose(line: &str) -> String {
    match line.split_once(": ") {
        Some((name @ ("description" | "when_to_use"), value))
            if !value.starts_with(['>', '|', '"', '\'', '[', '{']) =>
        {
            format!("{name}: {}\n", serde_json::json!(value))
        }
        Some(("argument-hint", _)) => String::new(),
        _ => format!("{line}\n"),
    }
}
