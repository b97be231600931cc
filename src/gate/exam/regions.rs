//! The parts of a file that are exam, where the rest of it is not: inline tests, and a tool's keys in a manifest.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::LazyLock,
};

use regex_lite::Regex;
use serde_json::value::RawValue;

use super::braces::{self, Quotes};
use crate::text;

static RUST_TEST: LazyLock<Regex> = LazyLock::new(|| {
    text::pattern(
        r"^(#\[[^\n]*\]\s*)*?#\[(cfg\((all\()?test\b[^\n]*?|(\w+::)*r?test(\([^\n]*?\))?)\]\s*(#\[[^\n]*?\]\s*|//[^\n]*\s*)*(pub(\(\w+\))? )?(async )?(?<item>(mod|fn) \w+|use [^;]+)",
    )
});

/// A part of a file, which is matched with its older self by name.
pub struct Region {
    pub name: String,
    pub range: Range<usize>,
    /// Whether it means the same at the end of the file.
    pub can_move: bool,
}

impl Region {
    pub fn new(name: impl Into<String>, range: Range<usize>, can_move: bool) -> Self {
        Self { name: name.into(), range, can_move }
    }
}

/// Each line with where it starts.
pub fn lines(source: &str) -> impl Iterator<Item = (usize, &str)> {
    source.split_inclusive('\n').scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line)))
}

/// `new` with its regions as they were in `old`; `None` if they are already.
pub fn splice(old: &str, new: &str, find: impl Fn(&str) -> Vec<Region>) -> Option<String> {
    // Two of one name are matched in order.
    let numbered = |source| {
        let mut seen = HashMap::<String, usize>::new();
        let number = |region: Region| {
            ((region.name.clone(), *seen.entry(region.name.clone()).and_modify(|n| *n += 1).or_default()), region)
        };
        find(source).into_iter().map(number).collect::<Vec<_>>()
    };
    let mut olds: BTreeMap<_, _> = numbered(old).into_iter().collect();
    let mut spliced = String::new();
    let mut copied = 0;
    for (name, region) in numbered(new) {
        spliced += &new[copied..region.range.start];
        spliced += olds.remove(&name).map_or("", |was| &old[was.range]);
        copied = region.range.end;
    }
    spliced += &new[copied..];
    for gone in olds.into_values().filter(|region| region.can_move) {
        spliced += &format!("\n{}\n", &old[gone.range]);
    }
    (spliced != new).then_some(spliced)
}

/// The tests inside a source file with this extension.
pub fn inline_tests(extension: &str, source: &str) -> Vec<Region> {
    match extension {
        "rs" => rust_tests(source),
        "py" => python_tests(source),
        "md" | "rst" => examples(source, |line| (line.trim().is_empty() || line.starts_with("```")).then_some(0)),
        _ => Vec::new(),
    }
}

fn rust_tests(source: &str) -> Vec<Region> {
    let marks = braces::marks(source, Quotes::Rust);
    let mut regions = rust_examples(source);
    let mut past = 0;
    for (at, attribute) in marks.iter().enumerate().filter(|(_, mark)| mark.sign == b'#') {
        let is_test =
            |found: &regex_lite::Captures| !found["item"].starts_with("fn") || !found[0].contains("cfg(test)");
        let Some(found) =
            (attribute.at >= past).then(|| RUST_TEST.captures(&source[attribute.at..])).flatten().filter(is_test)
        else {
            continue;
        };
        let ends = |mark: &&braces::Mark| {
            mark.depth == attribute.depth
                && (mark.sign == b';' || (mark.sign == b'}' && !found["item"].starts_with("use")))
        };
        past = marks[at..].iter().find(ends).map_or(source.len(), |end| end.at + 1);
        regions.retain(|example| !(attribute.at..past).contains(&example.range.start));
        regions.push(Region::new(&found["item"], attribute.at..past, attribute.depth == 0));
    }
    regions.sort_by_key(|region| region.range.start);
    regions
}

/// The fenced code in doc comments, named after the item that it is about.
fn rust_examples(source: &str) -> Vec<Region> {
    let mut regions: Vec<Region> = Vec::new();
    let mut unnamed = 0;
    let mut opened = None;
    for (at, line) in lines(source) {
        let code = line.trim_start();
        match code.strip_prefix("///").or(code.strip_prefix("//!")) {
            Some(doc) if doc.trim_start().starts_with("```") => match opened.take() {
                Some(start) => {
                    regions.push(Region::new("//!", start..at + line.len(), false));
                    unnamed += usize::from(code.starts_with("///"));
                }
                None => opened = Some(at),
            },
            Some(_) => {}
            None if code.starts_with('#') => opened = None,
            None => {
                let item = code
                    .split(['(', '<', '{', ':', ';'])
                    .next()
                    .and_then(|item| item.split_whitespace().last())
                    .unwrap_or_default();
                regions
                    .iter_mut()
                    .rev()
                    .take(std::mem::take(&mut unnamed))
                    .for_each(|region| region.name = item.into());
                opened = None;
            }
        }
    }
    regions
}

/// Docstrings' examples, and tests at the top level.
fn python_tests(source: &str) -> Vec<Region> {
    let mut regions = examples(source, |line| line.find("\"\"\"").or(line.find("'''")));
    let mut tops = lines(source).filter(|(_, line)| line.starts_with(|c: char| c.is_alphabetic() || c == '@'));
    let mut next = tops.next();
    while let Some((start, mut heading)) = next {
        while heading.starts_with('@') {
            heading = tops.next().map_or("", |(_, line)| line);
        }
        next = tops.next();
        let block = source[start..next.map_or(source.len(), |(at, _)| at)].trim_end();
        let is_test = heading.starts_with("def test_")
            || (heading.starts_with("class ") && (heading.contains("TestCase") || block.contains("def test_")));
        if is_test && block.contains("assert") {
            let range = start..start + block.len();
            regions.retain(|example| example.range.end <= range.start || example.range.start >= range.end);
            regions.push(Region::new(heading.split(['(', ':']).next().unwrap_or_default(), range, true));
        }
    }
    regions.sort_by_key(|region| region.range.start);
    regions
}

/// From each first `>>>` to where `end_in` finds an end, named after the function or class that it follows.
fn examples(source: &str, end_in: impl Fn(&str) -> Option<usize>) -> Vec<Region> {
    let mut regions = Vec::new();
    let mut name = "";
    let mut opened = None;
    for (at, line) in lines(source) {
        let code = line.trim_start();
        if opened.is_none() && (code.starts_with("def ") || code.starts_with("class ")) {
            name = code.split(['(', ':']).next().unwrap_or_default();
        } else if code.starts_with(">>> ") {
            opened.get_or_insert(at);
        }
        if let Some(end) = opened.and_then(|_| end_in(line)) {
            regions.extend(opened.take().map(|start| Region::new(name, start..at + end, false)));
        }
    }
    regions
}

fn is_among(name: &str, keys: &[String]) -> bool {
    keys.iter().any(|key| key.strip_suffix('*').map_or(name == key, |start| name.starts_with(start)))
}

/// A manifest with these keys as they were in `old`; `None` if they are already.
pub fn with_old_keys(extension: &str, old: &str, new: &str, keys: &[String]) -> Option<String> {
    match extension {
        "json" => json_keys(old, new, keys),
        "toml" => toml_keys(old, new, keys),
        "cfg" | "ini" => splice(old, new, |source| ini_sections(source, keys)),
        "xml" => splice(old, new, |source| xml_elements(source, keys)),
        _ => splice(old, new, |source| blocks(source, keys)),
    }
}

/// Values stay as they were written, since the order inside some of them matters.
pub type JsonObject = BTreeMap<String, Box<RawValue>>;

fn json_keys(old: &str, new: &str, keys: &[String]) -> Option<String> {
    let mut object: JsonObject = serde_json::from_str(new).ok()?;
    let old: JsonObject = serde_json::from_str(old).unwrap_or_default();
    let value = |object: &JsonObject, key| {
        object.get(key).and_then(|raw| serde_json::from_str::<serde_json::Value>(raw.get()).ok())
    };
    keys.iter().find(|key| value(&old, *key) != value(&object, *key))?;
    object.retain(|key, _| !keys.contains(key));
    object.extend(old.into_iter().filter(|(key, _)| keys.contains(key)));
    serde_json::to_string_pretty(&object).ok()
}

fn toml_keys(old: &str, new: &str, keys: &[String]) -> Option<String> {
    fn copy(from: Option<&toml::Table>, to: &mut toml::Table, key: &str) {
        let (first, rest) = key.split_once('.').map_or((key, None), |(first, rest)| (first, Some(rest)));
        match (from.and_then(|from| from.get(first)), to.get_mut(first), rest) {
            (old, Some(toml::Value::Table(inner)), Some(rest)) => {
                copy(old.and_then(toml::Value::as_table), inner, rest);
            }
            (Some(old), None, Some(rest)) => {
                let mut inner = toml::Table::new();
                copy(old.as_table(), &mut inner, rest);
                to.extend((!inner.is_empty()).then(|| (first.to_owned(), inner.into())));
            }
            (Some(old), _, None) => drop(to.insert(first.to_owned(), old.clone())),
            (None, _, None) => drop(to.remove(first)),
            (_, _, Some(_)) => {}
        }
    }
    let new: toml::Table = new.parse().ok()?;
    let old = old.parse().ok();
    let mut table = new.clone();
    for key in keys {
        copy(old.as_ref(), &mut table, key);
    }
    (table != new).then(|| table.to_string())
}

fn ini_sections(source: &str, keys: &[String]) -> Vec<Region> {
    let headers: Vec<_> =
        lines(source).filter_map(|(at, line)| Some((at, line.strip_prefix('[')?.split_once(']')?.0))).collect();
    let ends = headers.iter().skip(1).map(|(at, _)| *at).chain([source.len()]);
    let sections = headers.iter().zip(ends).filter(|((_, name), _)| is_among(name, keys));
    sections.map(|((at, name), end)| Region::new(*name, *at..at + source[*at..end].trim_end().len(), true)).collect()
}

/// Maven's properties with these names, and its plugins that have one in theirs.
fn xml_elements(source: &str, keys: &[String]) -> Vec<Region> {
    let mut regions: Vec<Region> = Vec::new();
    for (at, _) in source.match_indices('<') {
        let name = source[at + 1..].split('>').next().unwrap_or_default();
        if regions.last().is_some_and(|last| at < last.range.end) || (name != "plugin" && !is_among(name, keys)) {
            continue;
        }
        let close = format!("</{name}>");
        let Some(end) = source[at..].find(&close).map(|length| at + length + close.len()) else { continue };
        let plugin = keys.iter().find(|key| source[at..end].contains(&format!("-{key}-plugin")));
        let name = if name == "plugin" { plugin.map(String::as_str) } else { Some(name) };
        regions.extend(name.map(|name| Region::new(name, at..end, false)));
    }
    regions
}

/// Blocks such as Gradle's `test { … }` and Vite's `test: { … },`.
fn blocks(source: &str, keys: &[String]) -> Vec<Region> {
    let marks = braces::marks(source, Quotes::Script);
    let mut regions: Vec<Region> = Vec::new();
    for (at, open) in marks.iter().enumerate().filter(|(_, mark)| mark.sign == b'{') {
        let heading = source[..open.at].rsplit(['\n', '{', ',']).next().unwrap_or_default();
        let start = open.at - heading.len();
        let is_ours = heading.split(|c: char| !c.is_alphanumeric()).any(|word| is_among(&word.to_lowercase(), keys));
        let close = || marks[at..].iter().find(|mark| mark.sign == b'}' && mark.depth == open.depth);
        if let Some(close) =
            (is_ours && regions.last().is_none_or(|last| last.range.end <= start)).then(close).flatten()
        {
            let end = close.at + 1 + usize::from(source[close.at + 1..].starts_with(','));
            regions.push(Region::new(heading.trim(), start..end, open.depth == 0));
        }
    }
    regions
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn old_tests(extension: &str, old: &str, new: &str) -> Option<String> {
        splice(old, new, |source| inline_tests(extension, source))
    }

    #[test]
    fn inline_tests_go_back_and_the_code_stays() {
        let rust = |code, test| {
            format!(
                "/// ```\n/// {test}\n/// ```\nfn f<'a>() {{ {code} }}\n#[cfg(test)]\nmod tests {{ fn t() {{ '}}'; \"}}\"; r#\"\"}}\"#; {test} }} }}\nfn g() {{ {code} }}\n"
            )
        };
        assert_eq!(old_tests("rs", &rust("1", "a"), &rust("2", "b")), Some(rust("2", "a")));
        assert_eq!(old_tests("rs", &rust("1", "a"), &rust("2", "a")), None);
        let deleted = old_tests("rs", "fn f() {}\n#[test]\nfn t() {}\n", "fn f() { 1 }\n");
        assert_eq!(deleted.unwrap(), "fn f() { 1 }\n\n#[test]\nfn t() {}\n");
        let ignored = old_tests("rs", "#[test]\nfn t() {}\n", "#[ignore]\n#[test]\nfn t() {}\n");
        assert_eq!(ignored.unwrap(), "#[test]\nfn t() {}\n");
        let python =
            |code, answer| format!("def f():\n    \"\"\"\n    >>> f()\n    {answer}\n    \"\"\"\n    return {code}\n");
        assert_eq!(old_tests("py", &python(1, 2), &python(3, 1)), Some(python(3, 2)));
    }

    #[test]
    fn only_a_tools_own_keys_go_back() {
        let keys = ["tool.pytest", "jest", "tool:*", "skipTests", "test"].map(String::from);
        for (extension, template) in [
            ("toml", "deps = 'DEP'\n[tool.pytest]\na = 'KEY'\n"),
            ("json", r#"{"deps": "DEP", "jest": {"a": "KEY"}}"#),
            ("cfg", "[tool:pytest]\r\na = KEY\r\n[options]\r\nb = DEP\r\n"),
            ("xml", "<p><skipTests>KEY</skipTests><dependency>DEP</dependency></p>"),
            ("ts", "export default { glob: '**/*.DEP', test: { a: 'KEY' }, b: 1 }"),
        ] {
            let file = |dependency, key| template.replace("DEP", dependency).replace("KEY", key);
            assert_eq!(
                with_old_keys(extension, &file("dep1", "key1"), &file("dep2", "key1"), &keys),
                None,
                "{extension}"
            );
            let restored = with_old_keys(extension, &file("dep1", "key1"), &file("dep2", "key2"), &keys).unwrap();
            assert!(restored.contains("dep2") && restored.contains("key1") && !restored.contains("key2"), "{restored}");
            assert!(
                !with_old_keys(extension, "", &file("dep2", "key2"), &keys).unwrap().contains("key2"),
                "{extension}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]
        #[test]
        fn a_file_that_is_as_it_was_needs_nothing(
            parts in prop::collection::vec(prop::sample::select(&[
                "#[cfg(test)]\n", "#[test]", "mod t", "fn é()", "use a", "{", "}", ";", "\"", "'", "r#\"", "/*", "*/", "\n", "/// ```\n", "\\",
                ">>> ", "\"\"\"", "[test]\n", "<test>", "</test>", "test", ",",
            ][..]), 0..30),
            cut in 0usize..30,
        ) {
            let (source, other) = (parts.concat(), parts[cut.min(parts.len())..].concat());
            let keys = ["test".to_owned()];
            for extension in ["rs", "py", "ini", "xml", "ts"] {
                let restore = |old| old_tests(extension, old, &source).or_else(|| with_old_keys(extension, old, &source, &keys));
                prop_assert_eq!(restore(&source), None);
                restore(&other);
            }
        }
    }
}
