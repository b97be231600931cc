//! A shell line as the list of every command in it.

use std::{cell::RefCell, ops::Range};

use tree_sitter::{Node, Parser, Tree};

use super::{
    unwrap::{Inner, unwrap},
    word::Word,
};

/// Scripts inside scripts, as in `sh -c "sh -c …"`.
const DEEPEST_SCRIPT: usize = 8;
/// Above the 128 KiB that Linux allows one argument, so such a line couldn't run anyway.
const LONGEST_LINE: usize = 256 << 10;
const MOST_WRAPPERS: usize = 64;

/// The syntax that an allow rule can vouch for.
const PLAIN_SYNTAX: [&str; 14] = [
    "program",
    "list",
    "pipeline",
    "command",
    "command_name",
    "word",
    "number",
    "string",
    "string_content",
    "raw_string",
    "concatenation",
    "redirected_statement",
    "file_redirect",
    "file_descriptor",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SimpleCommand {
    /// The program and its arguments; never empty.
    pub words: Vec<Word>,
    /// Whether another command starts it, as `xargs` or `sh -c` do.
    pub wrapped: bool,
    /// Where it stands in the line, less its redirects; `None` inside a quoted script. A wrapped one has its wrapper's.
    pub span: Option<Range<usize>>,
}

impl SimpleCommand {
    pub fn program(&self) -> &str {
        self.words.first().map_or("", Word::program)
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> + Clone {
        self.words.iter().skip(1).map(|word| word.text.as_str())
    }

    pub fn line(&self) -> String {
        self.words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
    }
}

/// Why part of a line can't be judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    Unparsed,
    ComputedScript,
    PipedScript,
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    /// In source order, wherever they stand: in pipes, lists, substitutions and wrappers.
    pub commands: Vec<SimpleCommand>,
    /// The files that redirects write to, each with how many commands come before or with it.
    pub writes: Vec<(Word, usize)>,
    pub doubt: Option<Doubt>,
    /// Whether the exit code may be a pipeline's, which hides a failure before its last command.
    pub has_pipeline: bool,
    exotic: bool,
}

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new({
        let mut parser = Parser::new();
        let _ = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        parser
    });
}

impl Script {
    pub fn parse(line: &str) -> Self {
        let mut script = Self::default();
        script.read(line, 0);
        script
    }

    /// The first command's program, as it is written.
    pub fn first_word(&self) -> Option<&str> {
        Some(&self.commands.first()?.words.first()?.text)
    }

    /// Only literal commands, joined by `;`, `&&`, `||` or `|`.
    pub fn is_plain(&self) -> bool {
        let harmless = |(target, _): &(Word, usize)| target.text == "/dev/null";
        !self.exotic && self.doubt.is_none() && self.writes.iter().all(harmless)
    }

    fn read(&mut self, source: &str, depth: usize) {
        let Some(tree) = syntax_tree(source, depth) else {
            self.doubt = Some(Doubt::Unparsed);
            return;
        };
        if tree.root_node().has_error() {
            self.doubt = Some(Doubt::Unparsed);
        }
        let mut pending = vec![(tree.root_node(), None)];
        while let Some((node, statement)) = pending.pop() {
            self.visit(node, statement, source, depth);
            // A statement's redirects belong to its last command, however deep in a list that is.
            let statement = if node.kind() == "redirected_statement" { Some(node) } else { statement };
            let body_end = statement.and_then(|s| s.child_by_field_name("body")).map(|body| body.end_byte());
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            for child in children.into_iter().rev() {
                let ends_the_body = Some(child.end_byte()) == body_end;
                pending.push((child, if ends_the_body { statement } else { None }));
            }
        }
        // The grammar splits a word at a line continuation, where bash joins it.
        let joins = |(at, _): (usize, &str)| source[..at].ends_with(|c: char| !c.is_whitespace());
        if source.match_indices("\\\n").any(joins) {
            self.read(&source.replace("\\\n", ""), depth + 1);
        }
    }

    fn visit(&mut self, node: Node<'_>, statement: Option<Node<'_>>, source: &str, depth: usize) {
        self.exotic |= !PLAIN_SYNTAX.contains(&node.kind());
        let raw = source.get(node.byte_range()).unwrap_or_default();
        match node.kind() {
            "command" => {
                let redirects: Vec<_> =
                    [Some(node), statement].into_iter().flatten().flat_map(|owner| fields(owner, "redirect")).collect();
                // The grammar takes the words after `>file` or `<<END` for the redirect's.
                let strays_in = |redirect: &_| {
                    fields(*redirect, "destination").into_iter().skip(1).chain(fields(*redirect, "argument"))
                };
                let strays = redirects.iter().flat_map(strays_in);
                let parts = fields(node, "name").into_iter().chain(fields(node, "argument")).chain(strays);
                let words: Vec<_> = parts.map(|part| Word::read(part, source)).collect();
                self.add(&words, &redirects, node.byte_range(), source, depth);
            }
            "file_redirect" => {
                let Some(target) = node.child_by_field_name("destination") else { return };
                let operator = source.get(node.start_byte()..target.start_byte()).unwrap_or_default().trim();
                if operator.contains('>') && !(operator.ends_with('&') && target.kind() == "number") {
                    self.writes.push((Word::read(target, source), self.commands.len()));
                }
            }
            "pipeline" => self.has_pipeline = true,
            // The grammar misses backticks in a here-document and in `${…}`, and escaped ones inside others.
            "heredoc_redirect" => {
                let quoted =
                    child(node, "heredoc_start", source).is_some_and(|start| start.contains(['\'', '"', '\\']));
                if !quoted && let Some(body) = child(node, "heredoc_body", source) {
                    self.read_backticks(&body.replace("\\`", ""), depth);
                }
            }
            "expansion" => self.read_backticks(raw, depth),
            "command_substitution" if raw.starts_with('`') && raw.contains("\\`") => {
                self.read(raw.trim_matches('`').replace("\\`", "`").as_str(), depth + 1);
            }
            _ => {}
        }
    }

    fn read_backticks(&mut self, text: &str, depth: usize) {
        for inner in text.split('`').skip(1).step_by(2) {
            self.read(inner, depth + 1);
        }
    }

    /// Adds a command, and those that it starts.
    fn add(&mut self, words: &[Word], redirects: &[Node<'_>], span: Range<usize>, source: &str, depth: usize) {
        let mut pending = vec![(words, 0)];
        while let Some((words, wrappers)) = pending.pop() {
            if wrappers > MOST_WRAPPERS {
                self.doubt = Some(Doubt::Unparsed);
            } else if !words.is_empty() {
                self.commands.push(SimpleCommand {
                    words: words.to_vec(),
                    wrapped: wrappers + depth > 0,
                    span: (depth == 0).then(|| span.clone()),
                });
                for inner in unwrap(words) {
                    match inner {
                        Inner::Command(words) => pending.push((words, wrappers + 1)),
                        Inner::Script(script) => self.read_word(&script, depth),
                        Inner::ScriptOnStdin => self.read_stdin(redirects, source, depth),
                    }
                }
            }
        }
    }

    fn read_word(&mut self, script: &Word, depth: usize) {
        if script.computed {
            self.doubt.get_or_insert(Doubt::ComputedScript);
        }
        self.read(&script.text, depth + 1);
    }

    fn read_stdin(&mut self, redirects: &[Node<'_>], source: &str, depth: usize) {
        let here = redirects.iter().find_map(|redirect| match redirect.kind() {
            "heredoc_redirect" => {
                child(*redirect, "heredoc_body", source).map(|body| Word { text: body.to_owned(), computed: false })
            }
            "herestring_redirect" => redirect.named_child(0).map(|word| Word::read(word, source)),
            _ => None,
        });
        match here {
            Some(script) => self.read_word(&script, depth),
            None => self.doubt = self.doubt.or(Some(Doubt::PipedScript)),
        }
    }
}

fn syntax_tree(source: &str, depth: usize) -> Option<Tree> {
    if depth > DEEPEST_SCRIPT || source.len() > LONGEST_LINE {
        return None;
    }
    PARSER.with_borrow_mut(|parser| parser.parse(source, None))
}

fn fields<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn child<'s>(node: Node<'_>, kind: &str, source: &'s str) -> Option<&'s str> {
    source.get(node.named_children(&mut node.walk()).find(|child| child.kind() == kind)?.byte_range())
}
