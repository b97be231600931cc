//! Another tool's settings. Each entry is read on its own, so that none can stop goalgate.

use std::{path::Path, sync::LazyLock};

use regex_lite::Regex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    SettingsFile,
    file::{RuleText, parse_json},
};
use crate::{disk, text};

/// A list of restricting rules in a file that doesn't parse, up to the next key.
static RESTRICTIONS: LazyLock<Regex> = LazyLock::new(|| text::pattern(r#"(?s)"(deny|ask)"(.*?)(?:"\w+"\s*:|$)"#));
static STRING: LazyLock<Regex> = LazyLock::new(|| text::pattern(r#""((?:[^"\\\n]|\\.)*)"?"#));

/// Takes rules, hooks and servers. Returns the file's text too.
pub fn read(path: &Path, notices: &mut Vec<String>) -> (SettingsFile, String) {
    let mut skip = |what: &str, why: &dyn ToString| {
        notices.push(format!("{}: {what} is skipped: {}", path.display(), text::brief(&why.to_string(), 200)));
    };
    let mut file = SettingsFile::default();
    let content = disk::read_optional(path).unwrap_or_else(|error| {
        skip("the file", &error);
        None
    });
    let content = content.unwrap_or_default();
    match parse_json::<Value>(&content) {
        Ok(json) => take_entries(&json, &mut file, &mut skip),
        Err(why) => {
            skip("the file, but for its deny rules,", &why);
            salvage_restrictions(&content, &mut file);
        }
    }
    (file, content)
}

fn take_entries(json: &Value, file: &mut SettingsFile, skip: &mut impl FnMut(&str, &dyn ToString)) {
    // One entry in place of a list of them is taken as meant.
    let list = |value: &Value| match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.clone(),
        lone => vec![lone.clone()],
    };
    let rules = |name: &str| {
        let text = |rule: Value| rule.as_str().map_or_else(|| rule.to_string(), str::to_owned);
        list(&json["permissions"][name]).into_iter().map(text).map(RuleText::foreign).collect()
    };
    (file.permissions.deny, file.permissions.ask, file.permissions.allow) =
        (rules("deny"), rules("ask"), rules("allow"));
    let fields = |name: &str| json[name].as_object().into_iter().flatten();
    for (point, groups) in fields("hooks").filter(|_| json["disableAllHooks"] != true) {
        let groups = list(groups).into_iter().filter_map(|group| entry(group, &format!("a {point} hook"), skip));
        file.hooks.insert(point.clone(), groups.collect());
    }
    for (name, server) in fields("mcpServers").filter(|(_, server)| server["disabled"] != true) {
        file.mcp_servers
            .extend(entry(server.clone(), &format!("the server {name}"), skip).map(|server| (name.clone(), server)));
    }
}

fn entry<T: DeserializeOwned>(value: Value, what: &str, skip: &mut impl FnMut(&str, &dyn ToString)) -> Option<T> {
    serde_path_to_error::deserialize(value).inspect_err(|error| skip(what, error)).ok()
}

/// A stray comma must not lift a deny rule.
fn salvage_restrictions(content: &str, file: &mut SettingsFile) {
    let mut from = 0;
    while let Some(found) = RESTRICTIONS.captures_at(content, from) {
        let rules = if &found[1] == "deny" { &mut file.permissions.deny } else { &mut file.permissions.ask };
        let strings = STRING.captures_iter(&found[2]).map(|string| string[1].replace("\\\"", "\""));
        rules.extend(strings.filter(|string| string.starts_with(char::is_alphabetic)).map(RuleText::foreign));
        from = found.get(2).map_or(content.len(), |list| list.end());
    }
}
