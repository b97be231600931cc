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

const WILDCARDS: [char; 4] = ['*', '?', '{', '['];

pub struct Glob(pub Hidden);

#[derive(Deserialize, JsonSchema)]
pub struct Input {
    pattern: String,
}

/// The part of a pattern before the folder with its first wildcard, and the rest. With no wildcard there is no rest.
fn split<'a>(pattern: &'a str, wildcards: &[char]) -> (&'a str, &'a str) {
    let Some(wild) = pattern.find(wildcards) else { return (pattern, "") };
    pattern.split_at(pattern[..wild].rfind('/').map_or(0, |slash| slash + 1))
}

impl Tool for Glob {
    type Input = Input;
    const NAME: &'static str = "glob";
    const DESCRIPTION: &'static str = "List files, as in src/**/*.rs.";

    fn effect(&self, input: Input) -> Effect {
        Effect::Read(split(&input.pattern, &WILDCARDS).0.to_owned())
    }

    async fn run(&self, input: Input, _: &str, context: &Arc<Context>) -> ToolResult {
        // A name such as `[id]` is taken as it stands, if it is there.
        let literal = split(&input.pattern, &WILDCARDS[..3]);
        let usual = split(&input.pattern, &WILDCARDS);
        let is_literal = context
            .resolve(literal.0)
            .is_ok_and(|path| path.exists() && context.resolve(usual.0).is_ok_and(|start| path.starts_with(start)));
        let (start, rest) = if is_literal { literal } else { usual };
        let mut scope = Scope::new(context, start, &self.0)?;
        scope.shows_folders = rest.ends_with('/') || (rest.ends_with('*') && !rest.contains("**"));
        let pattern = compile(if rest.is_empty() { "**" } else { rest.trim_end_matches('/') })?;
        let only_folders = rest.ends_with('/');
        let listing = disk::blocking(move || {
            let is_wanted = |path: &Path| path.strip_prefix(&scope.start).is_ok_and(|path| pattern.is_match(path));
            let list = |file: Found<'_>, results: &Results| {
                if file.kind.is_dir() || !only_folders {
                    results.add(file.relative, 0, if file.kind.is_dir() { "/" } else { "" }.into());
                }
            };
            Ok(scope.search(is_wanted, || list))
        });
        Ok(listing.await.map_err(|error| error.to_string())?.into())
    }
}
