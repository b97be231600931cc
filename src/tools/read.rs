//! `read_file`

use std::{
    fmt::Write,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Deserialize;

use super::files;
use crate::{
    agent::{Context, Effect, Tool, ToolResult},
    disk,
    model::Picture,
    protocol::ToolOutput,
    text,
};

pub const DEFAULT_LINES: usize = 2000;
const MOST_BYTES: usize = 50_000;
const LONGEST_LINE: usize = 4000;

pub struct ReadFile;

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Tool for ReadFile {
    type Input = Input;
    const NAME: &'static str = "read_file";
    const DESCRIPTION: &'static str = "Read a text file, with line numbers, or see an image.";

    fn effect(&self, input: Input) -> Effect {
        Effect::Read(input.path)
    }

    async fn run(&self, input: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        let path = context.resolve(&input.path)?;
        let (agent, name) = (context.clone(), input.path.clone());
        let page = disk::blocking(move || {
            // The digest comes first, so that a change in between counts as unseen.
            let digest = files::digest_of(&path)?;
            if path.file_name().is_some_and(disk::is_dotenv) {
                agent.events.secrets().learn_from(&path);
            }
            let page = match picture_at(&path, &name)? {
                Some(picture) => ToolOutput {
                    content: format!("{}. It is shown below.", picture.caption),
                    pictures: vec![picture],
                    ..ToolOutput::default()
                },
                None => {
                    read_page(&path, input.offset.unwrap_or(1).max(1), input.limit.unwrap_or(DEFAULT_LINES).max(1))?
                        .into()
                }
            };
            agent.seen.lock().insert(path, digest);
            Ok(page)
        });
        page.await.map_err(|error| format!("{}: {error}", input.path))
    }
}

/// `None` if the file is something else.
pub fn picture_at(path: &Path, name: &str) -> io::Result<Option<Picture>> {
    if !Picture::starts(BufReader::new(files::open(path)?).fill_buf()?) {
        return Ok(None);
    }
    Picture::new(name, &files::read_whole(path)?).map(Some).map_err(io::Error::other)
}

pub fn read_page(path: &Path, first: usize, most: usize) -> io::Result<String> {
    let decoded =
        encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(files::open(path)?);
    let mut file = BufReader::with_capacity(64 << 10, decoded);
    let start = file.fill_buf()?;
    if start.contains(&0) || start.starts_with(b"%PDF-") {
        return Err(io::Error::other("it is a binary file; of those, only PNG, JPEG, GIF and WebP can be shown"));
    }
    let mut number = 1;
    while number < first && file.skip_until(b'\n')? > 0 {
        number += 1;
    }
    let mut page = String::new();
    let mut line = Vec::new();
    while !file.fill_buf()?.is_empty() {
        if number - first >= most || page.len() > MOST_BYTES {
            let _ = write!(page, "[There is more: read on with offset={number}.]");
            break;
        }
        line.clear();
        file.by_ref().take(4 * LONGEST_LINE as u64 + 4).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            file.skip_until(b'\n')?;
        }
        let whole = String::from_utf8_lossy(&line);
        let whole = whole.trim_end_matches(['\r', '\n']);
        let shown = text::head(whole, LONGEST_LINE);
        let mark = if shown.len() < whole.len() { " [the line goes on; use bash for the rest]" } else { "" };
        let _ = writeln!(page, "{number}\t{shown}{mark}");
        number += 1;
    }
    if page.contains(char::REPLACEMENT_CHARACTER) {
        page += "[� may stand for bytes that aren't UTF-8. No edit or search can match it.]";
    }
    Ok(if page.is_empty() { format!("[The file has {}.]", text::count(number - 1, "line")) } else { page })
}
