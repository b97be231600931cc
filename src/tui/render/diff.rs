//! A unified diff to rows, with line numbers, syntax colours and the changed words marked.

use std::ops::Range;

use ratatui::style::Style;
use similar::{DiffTag, TextDiff};
use unicode_segmentation::UnicodeSegmentation;

use super::{Code, Row, Spans, highlight::highlight, span};
use crate::tui::theme::{BAD, BOLD, DIM, GOOD, PLAIN, SELECTED};

/// A piece is cut at an unchanged line once it has this many, and anywhere at twice as many.
const PIECE_LINES: usize = 60;
const LONGEST_COMPARED: usize = 1000;
/// Lines that share less than this were replaced, not changed, and marking their words would be noise.
const LEAST_LIKENESS: f32 = 0.5;
const NOISE: [&str; 6] = ["index ", "--- ", "+++ ", "similarity ", "rename to ", "new file mode 100644"];

#[derive(Clone, Default)]
pub struct FileHeading {
    pub path: String,
    pub added: usize,
    pub removed: usize,
}

/// Some lines of one hunk. A diff is drawn a piece at a time, so a long one costs no more than a short one.
#[derive(Default)]
pub struct DiffPiece {
    /// Set on a file's first piece.
    pub heading: Option<FileHeading>,
    /// Such as `deleted file mode 100644`.
    remarks: Vec<String>,
    language: String,
    /// Whether lines are left out before it.
    follows_a_gap: bool,
    /// The numbers of its first line, before and after the change.
    start: (usize, usize),
    /// The lines, each with its sign.
    pub text: String,
}

/// `path` is for a diff that names no file.
pub fn split_diff(unified: &str, path: &str) -> Vec<DiffPiece> {
    let language_of = |path: &str| path.rsplit(['.', '/']).next().unwrap_or_default().to_owned();
    let mut pieces = Vec::new();
    let mut piece = DiffPiece { language: language_of(path), ..DiffPiece::default() };
    let (mut next, mut lines, mut in_header) = ((1, 1), 0, false);
    for line in unified.lines() {
        let is_full = lines >= if line.starts_with(' ') { PIECE_LINES } else { 2 * PIECE_LINES };
        let file =
            line.strip_prefix("diff --git ").map(|paths| paths.rsplit_once(" b/").map_or(paths, |(_, path)| path));
        let hunk = line.strip_prefix("@@ -").and_then(hunk_start);
        if file.is_some() || (lines > 0 && (is_full || hunk.is_some())) {
            let language = file.map_or_else(|| piece.language.clone(), language_of);
            let heading = file.map(|path| FileHeading { path: path.into(), ..FileHeading::default() });
            let new =
                DiffPiece { heading, language, follows_a_gap: hunk.is_some(), start: next, ..DiffPiece::default() };
            pieces.push(std::mem::replace(&mut piece, new));
            lines = 0;
        }
        in_header = file.is_some() || (in_header && hunk.is_none());
        if let Some(start) = hunk {
            (piece.start, next) = (start, start);
        } else if in_header {
            piece.remarks.extend(
                (file.is_none() && !NOISE.iter().any(|start| line.starts_with(start))).then(|| line.to_owned()),
            );
        } else {
            advance(&mut next, line);
            piece.text += line;
            piece.text.push('\n');
            lines += 1;
        }
    }
    pieces.push(piece);
    pieces.retain(|piece| piece.heading.is_some() || !piece.text.is_empty());
    for file in pieces.chunk_by_mut(|_, later| later.heading.is_none()) {
        let (added, removed) =
            file.iter().map(DiffPiece::counts).fold((0, 0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
        if let Some(heading) = &mut file[0].heading {
            (heading.added, heading.removed) = (added, removed);
        }
    }
    pieces
}

/// From `12,3 +14,5 @@`.
fn hunk_start(ranges: &str) -> Option<(usize, usize)> {
    let (old, new) = ranges.split_once(" +")?;
    let first = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    first(old).zip(first(new))
}

fn advance((old, new): &mut (usize, usize), line: &str) {
    *old = old.saturating_add(line.starts_with(['-', ' ']).into());
    *new = new.saturating_add(line.starts_with(['+', ' ']).into());
}

pub fn line_counts(added: usize, removed: usize) -> Spans {
    vec![span(format!("+{added} "), GOOD), span(format!("−{removed}"), BAD)]
}

impl DiffPiece {
    /// Lines added and removed.
    pub fn counts(&self) -> (usize, usize) {
        let count = |sign| self.text.lines().filter(|line| line.starts_with(sign)).count();
        (count('+'), count('-'))
    }

    pub fn rows(&self, code: Code) -> Vec<Row> {
        let mut rows = Vec::new();
        if let Some(FileHeading { path, added, removed }) = &self.heading {
            rows.extend([Row::blank(), Row::split(vec![span(path, BOLD)], line_counts(*added, *removed))]);
        }
        rows.extend(self.remarks.iter().map(|remark| Row::of(vec![span(remark, DIM)])));
        rows.extend(self.follows_a_gap.then(|| Row::cut(vec![span("   ⋮", DIM)])));
        rows.extend(self.lines(code).into_iter().map(|(_, row)| row));
        rows
    }

    /// Each line's row, and whether it is a changed one.
    pub fn lines(&self, code: Code) -> Vec<(bool, Row)> {
        let lines: Vec<_> = self
            .text
            .lines()
            .map(|line| line.split_at_checked(1).filter(|(sign, _)| "+- ".contains(sign)).unwrap_or(("", line)))
            .collect();
        let new_side: String =
            lines.iter().filter(|(sign, _)| matches!(*sign, "+" | " ")).map(|(_, text)| format!("{text}\n")).collect();
        let mut coloured =
            highlight(&new_side, if matches!(code, Code::Highlighted) { &self.language } else { "" }).into_iter();
        let mut numbers = self.start;
        let row = |((sign, text), changed): ((&str, &str), Vec<Range<usize>>)| {
            let number = if sign == "-" { numbers.0 } else { numbers.1 };
            advance(&mut numbers, sign);
            let (style, spans) = match sign {
                "+" => (GOOD, coloured.next().unwrap_or_default()),
                "-" => (BAD, vec![span(text, PLAIN)]),
                " " => (DIM, coloured.next().unwrap_or_default()),
                _ => return (false, Row::of(vec![span(format!("       {text}"), DIM)])),
            };
            (sign != " ", Row::led(span(format!("{number:>4} {sign} "), style), paint(spans, style, &changed)))
        };
        lines.iter().copied().zip(changed_words(&lines)).map(row).collect()
    }
}

/// For each line, the bytes that differ from the line that it replaces, or that replaces it.
fn changed_words(lines: &[(&str, &str)]) -> Vec<Vec<Range<usize>>> {
    let mut changed = vec![Vec::new(); lines.len()];
    let mut at = 0;
    while at < lines.len() {
        let run = |from: usize, sign| lines[from..].iter().take_while(|line| line.0 == sign).count();
        let removed = run(at, "-");
        let added = run(at + removed, "+");
        for old in at..at + removed.min(added) {
            (changed[old], changed[old + removed]) = compare(lines[old].1, lines[old + removed].1);
        }
        at += (removed + added).max(1);
    }
    changed
}

fn compare(old: &str, new: &str) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    if old.len().max(new.len()) > LONGEST_COMPARED {
        return Default::default();
    }
    let [old, new] = [old, new].map(|line| line.split_word_bounds().collect::<Vec<_>>());
    let diff = TextDiff::from_slices(&old, &new);
    let bytes =
        |words: &[&str], range: Range<usize>| words[..range.start].concat().len()..words[..range.end].concat().len();
    let changes = diff.ops().iter().filter(|change| change.tag() != DiffTag::Equal && diff.ratio() >= LEAST_LIKENESS);
    changes.map(|change| (bytes(&old, change.old_range()), bytes(&new, change.new_range()))).unzip()
}

/// What has no colour of its own takes the line's, and the changed bytes stand out in that.
fn paint(spans: Spans, line: Style, changed: &[Range<usize>]) -> Spans {
    let mut painted = Vec::new();
    let mut start = 0;
    for part in spans {
        let end = start + part.content.len();
        let edges =
            changed.iter().flat_map(|range| [range.start, range.end]).filter(|edge| (start..end).contains(edge));
        let mut from = start;
        for to in edges.chain([end]) {
            let is_changed = changed.iter().any(|range| range.contains(&from));
            let style = if is_changed { line.patch(SELECTED) } else { line.patch(part.style) };
            painted.extend(part.content.get(from - start..to - start).map(|text| span(text, style)));
            from = to;
        }
        start = end;
    }
    painted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use ratatui::style::Modifier;

    use super::*;
    use crate::tui::render::layout;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::with_cases(24) })]

        #[test]
        fn each_line_has_its_own_number_however_the_diff_is_cut(changed in prop::collection::btree_set(1usize..400, 1..200)) {
            let file = |edit: &dyn Fn(usize) -> bool| (1..400).map(|n| format!("line {n} {}\n", if edit(n) { "好" } else { "a" })).collect::<String>();
            let (old, new) = (file(&|_| false), file(&|n| changed.contains(&n)));
            let unified = TextDiff::from_lines(&old, &new).unified_diff().to_string();
            let rows: Vec<_> = split_diff(&unified, "").iter().flat_map(|piece| piece.lines(Code::Plain)).map(|(_, row)| row).collect();
            for line in layout(&rows, 80) {
                let text = line.to_string();
                let number = text.split_whitespace().next().unwrap();
                let wanted = format!("line {number} ");
                prop_assert!(text.contains(&wanted), "{}", text);
                let marked = line.spans.iter().filter(|part| part.style.add_modifier.contains(Modifier::REVERSED));
                prop_assert!(marked.into_iter().all(|part| matches!(&*part.content, "a" | "好")), "{}", text);
            }
        }
    }
}
