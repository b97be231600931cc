//! `glob`

use std::{path::Path, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    Hidden,
    search::{Found, Results, Scope, compile},
};
use crate::{
    agent::{Context, Effect, Tool, ToolResult},
    disk,
};

pub struct Glob(pub Hidden);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
}

/// The part of a pattern before the folder with its first wildcard, and the rest. With no wildcard there is no rest.
fn split(pattern: &str) -> (&str, &str) {
    let Some(wild) = pattern.find(['*', '?', '[', '{']) else { return (pattern, "") };
    pattern.split_at(pattern[..wild].rfind('/').map_or(0, |slash| slash + 1))
}

impl Tool for Glob {
    type Input = Input;
    const NAME: &'static str = "glob";
    const DESCRIPTION: &'static str = "List files, as in src/**/*.rs.";

    fn effect(&self, input: Input) -> Effect {
        Effect::Read(split(&input.pattern).0.to_owned())
    }

    async fn run(&self, input: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        let (start, rest) = split(&input.pattern);
        let scope = Scope::new(context, start, &self.0)?;
        let pattern = compile(if rest.is_empty() { "**" } else { rest })?;
        let listing = disk::blocking(move || {
            let is_wanted = |path: &Path| path.strip_prefix(&scope.start).is_ok_and(|path| pattern.is_match(path));
            Ok(scope.search(is_wanted, || {
                |file: Found<'_>, results: &Results| results.add(file.relative, 0, String::new())
            }))
        });
        Ok(listing.await.map_err(|error| error.to_string())?.into())
    }
}
