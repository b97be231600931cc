//! `write_file`

use std::sync::Arc;

use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::{self, Before};
use crate::agent::{Context, Effect, Tool, ToolResult};

pub struct WriteFile;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    path: String,
    content: String,
}

impl Tool for WriteFile {
    type Input = Input;
    const NAME: &'static str = "write_file";
    const DESCRIPTION: &'static str = "Create or replace a file.";
    const LONG_INPUT: bool = true;

    fn effect(&self, input: Input) -> Effect {
        Effect::Write(input.path)
    }

    async fn run(&self, Input { path, content }: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        files::refuse_mask(&content)?;
        let replace = move |before: Before<'_>| match before {
            Before::ChangedUnseen(_) => Err("it has changed on disk since you last saw it; read it again first".into()),
            Before::NeverSeen(_) => Err("it exists, and nothing could bring it back; read it first".into()),
            Before::Missing => Ok(content.into_bytes()),
            Before::Known(old) => files::in_its_encoding(old, |old| in_the_manner_of(old, &content)),
        };
        files::rewrite(path, context, replace).await
    }
}

/// `read_file` hides a file's byte-order mark, line ends and encoding, so the new text is given the old one's.
fn in_the_manner_of(old: &[u8], new: &str) -> Result<Vec<u8>, String> {
    const MARK: &str = "\u{feff}";
    if str::from_utf8(old).is_err() && !old.contains(&0) && !new.is_ascii() {
        return Err(
            "it isn't UTF-8, and this would change its encoding; use edit_file, which keeps the other bytes".into()
        );
    }
    let count = |end: &[u8]| memmem::find_iter(old, end).count();
    let is_crlf = count(b"\r\n") * 2 > count(b"\n") && !new.contains('\r');
    let mark = if old.starts_with(MARK.as_bytes()) && !new.starts_with(MARK) { MARK } else { "" };
    Ok(format!("{mark}{}", if is_crlf { new.replace('\n', "\r\n") } else { new.to_owned() }).into_bytes())
}
