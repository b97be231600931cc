//! Trusting a folder: by `goalgate trust`, by `--trust`, or by one question.

use std::io::{self, Write};

use goalgate::{
    config::{Dirs, Grant, Sources, Trust},
    text,
};

use super::{Failure, args::Args, working_folder};
use crate::headless::{self, say};

fn describe(grants: &[Grant]) -> String {
    let mut lines = Vec::new();
    for Grant { file, effects, .. } in grants {
        lines.extend(effects.iter().map(|effect| format!("  {file}: {}", text::revealed(effect))));
    }
    lines.join("\n")
}

pub fn record() -> Result<(), Failure> {
    let sources = Sources::read(&working_folder()?, Dirs::locate()?)?;
    let grants = sources.grants()?;
    let mut trust = Trust::load(&sources.folder, &sources.dirs)?;
    trust.accept(&grants);
    trust.save()?;
    if grants.is_empty() {
        say(io::stdout(), "Nothing in this folder needs trust.");
    } else {
        say(io::stdout(), &format!("Trusted, until these change:\n{}", describe(&grants)));
    }
    Ok(())
}

/// The trust for this run, asking for what is missing if someone is there.
pub fn establish(args: &Args, sources: &Sources) -> Result<Trust, Failure> {
    let grants = sources.grants()?;
    let mut trust = Trust::load(&sources.folder, &sources.dirs)?;
    let missing: Vec<_> = grants.iter().filter(|grant| !trust.covers(grant)).cloned().collect();
    if args.trust {
        trust.accept(&grants);
    } else if !missing.is_empty() && args.is_attended() {
        say(io::stderr(), &format!("The settings in {} would:\n{}", sources.folder.display(), describe(&missing)));
        headless::discard_typeahead();
        write!(io::stderr(), "Trust this folder? [y/N] ")?;
        if io::stdin().lines().next().transpose()?.is_some_and(|line| headless::is_yes(&line)) {
            trust.accept(&grants);
            trust.save()?;
        }
    }
    Ok(trust)
}
