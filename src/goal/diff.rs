//! Shares the evaluator's room between the files of a change, so that no one of them pushes the others out.

use std::path::Path;

use crate::{text, workspace::is_lock_file};

/// Below this, a file's share would say too little to be worth its place.
const LEAST_SHARE: usize = 1500;
/// What a generated file gets when there isn't room for everything.
const GENERATED_SHARE: usize = 600;
const GENERATED_ENDINGS: [&str; 6] = [".lockb", ".min.js", ".min.css", ".map", ".svg", ".pb.go"];

/// One file's part of a unified diff.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileDiff {
    /// Relative to the working folder.
    pub path: String,
    /// Its header and hunks.
    pub text: String,
}

/// Those that matter most come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Changed,
    Added,
    Deleted,
    Generated,
}

impl FileDiff {
    fn priority(&self) -> Priority {
        match self.text.lines().nth(1).unwrap_or_default() {
            _ if is_lock_file(Path::new(&self.path)) => Priority::Generated,
            _ if GENERATED_ENDINGS.iter().any(|ending| self.path.ends_with(ending)) => Priority::Generated,
            line if line.starts_with("new file") => Priority::Added,
            line if line.starts_with("deleted file") => Priority::Deleted,
            _ => Priority::Changed,
        }
    }
}

/// At most `budget` characters of the diff, and the files that were cut short or left out.
pub fn within(files: &[FileDiff], budget: usize) -> (String, Vec<&str>) {
    let lengths: Vec<_> = files.iter().map(|file| file.text.chars().count()).collect();
    let mut shares = lengths.clone();
    if lengths.iter().sum::<usize>() > budget {
        shares = share_out(files, &lengths, budget);
    }
    let mut diff = String::new();
    let mut cut = Vec::new();
    for ((file, length), share) in files.iter().zip(lengths).zip(shares) {
        if share < length {
            cut.push(file.path.as_str());
        }
        diff += &text::head_and_tail(&file.text, share);
    }
    (diff, cut)
}

fn share_out(files: &[FileDiff], lengths: &[usize], budget: usize) -> Vec<usize> {
    let wanted = |at: usize| match files[at].priority() {
        Priority::Generated => lengths[at].min(GENERATED_SHARE),
        _ => lengths[at],
    };
    let mut order: Vec<_> = (0..files.len()).collect();
    order.sort_by_cached_key(|&at| (files[at].priority(), lengths[at]));
    let mut room = budget;
    order.retain(|&at| room.checked_sub(wanted(at).min(LEAST_SHARE)).map(|left| room = left).is_some());
    // The shortest go first, and what they don't use is shared among the rest.
    order.sort_by_cached_key(|&at| wanted(at));
    let mut shares = vec![0; files.len()];
    let mut room = budget;
    for (served, &at) in order.iter().enumerate() {
        shares[at] = wanted(at).min(room / (order.len() - served));
        room -= shares[at];
    }
    shares
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn file(path: &str, kind: &str, length: usize) -> FileDiff {
        FileDiff { path: path.into(), text: format!("diff {path}\n{kind}\n{}\n", "好".repeat(length)) }
    }

    #[test]
    fn neither_a_lock_file_nor_a_flood_of_new_ones_pushes_the_source_out() {
        let mut files: Vec<_> = (0..500).map(|n| file(&format!("made/{n}"), "new file", 3000)).collect();
        files.extend([file("Cargo.lock", "index", 90_000), file("source.rs", "index", 1200)]);
        let (diff, cut) = within(&files, 100_000);
        assert!(diff.contains(&files[501].text) && cut.contains(&"Cargo.lock") && !cut.contains(&"source.rs"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]
        #[test]
        fn it_fits_and_names_all_that_it_cut(lengths in prop::collection::vec(0usize..4000, 0..12), budget in 0usize..9000) {
            let files: Vec<_> = lengths.iter().enumerate().map(|(n, length)| file(&n.to_string(), "index", *length)).collect();
            let (diff, cut) = within(&files, budget);
            prop_assert!(diff.chars().count() <= budget);
            prop_assert!(files.iter().all(|file| diff.contains(&file.text) != cut.contains(&file.path.as_str())));
        }
    }
}
