//! The order of the modules. The front ends are outside the library, so the compiler keeps them to its public API.

use std::{collections::BTreeSet, fs, path::Path};

use regex_lite::Regex;

/// A module imports only from its own row and those below it. In a row, it imports only from those after it.
const ORDER: [&[&str]; 12] = [
    &["cli"],
    &["tui", "headless", "view", "signals"],
    &["session"],
    &["acp", "extensions"],
    &["tools", "permission"],
    &["agent"],
    &["store", "protocol"],
    &["gate"],
    &["goal"],
    &["exec", "shell", "workspace"],
    &["model", "config"],
    &["disk", "text", "testing"],
];

fn sources(path: &Path) -> Vec<String> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) if path.is_file() && path.extension().is_some_and(|extension| extension == "rs") => {
            vec![fs::read_to_string(path).unwrap()]
        }
        Err(_) => Vec::new(),
    }
}

/// The first name of every path that starts with `root::`, in a `use` tree or anywhere else.
fn named_under(root: &str, source: &str) -> BTreeSet<String> {
    let code = Regex::new(r"(?m)^\s*//.*$").unwrap().replace_all(source, "");
    let first_name = |path: &str| path.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut names = BTreeSet::new();
    for path in code.split(&format!("{root}::")).skip(1) {
        let mut depth = 0;
        names.insert(first_name(path));
        for (at, c) in path.char_indices().take_while(|_| path.starts_with('{')) {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => drop(names.insert(first_name(&path[at + 1..]))),
                _ => {}
            }
        }
    }
    names.remove("");
    names
}

fn code_of(module: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module);
    [sources(&path), sources(&path.with_extension("rs"))].concat().concat()
}

#[test]
fn imports_are_found_in_every_form() {
    let source = "use crate::{a::{x, y}, b};\n// crate::c\nlet _ = crate::d::z();";
    assert_eq!(named_under("crate", source), BTreeSet::from(["a", "b", "d"].map(String::from)));
}

#[test]
fn each_module_imports_only_from_those_below_it() {
    let order = ORDER.concat();
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap();
    for module in entries.map(|entry| entry.unwrap().path().file_stem().unwrap().to_string_lossy().into_owned()) {
        if module == "lib" || module == "main" {
            continue;
        }
        let place = order.iter().position(|known| *known == module).unwrap_or_else(|| panic!("{module} has no row"));
        for import in named_under("crate", &code_of(&module)) {
            assert!(order[place..].contains(&import.as_str()), "{module} imports {import}, which is above it");
        }
    }
}

#[test]
fn no_wire_format_imports_another() {
    for (format, other) in [("anthropic", "openai"), ("openai", "anthropic")] {
        assert!(!code_of(&format!("model/{format}")).contains(&format!("{other}::")), "{format} imports {other}");
    }
}
