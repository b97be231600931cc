//! How the work has changed an exam, and the edits that put it back as it was.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};

use super::{
    Exam, ScriptPart, regions,
    scripts::{self, Linters},
    tools::{Family, KNOWN},
};
use crate::workspace::{Difference, Edit, Kind, Objects, SnapshotId, SnapshotStore, Version, is_lock_file};

/// A test that names one of these folders is taken to read all that is in it.
const DATA_FOLDERS: [&str; 9] =
    ["data", "examples", "cases", "samples", "golden", "expected", "inputs", "outputs", "vectors"];
const MOST_DATA_FILES: usize = 500;
/// Where a test can be, as git reads globs.
const MAY_HOLD_TESTS: [&str; 3] = [":(icase)*test*", ":(icase)*spec*", "*.rs"];

/// What a replay does to one file.
#[derive(Clone, PartialEq)]
enum Restore {
    Remove,
    Whole(Version),
    /// The new file, with its part of the exam as it was.
    Spliced(Kind, String),
}

/// One run of a check with its exam as it was.
#[derive(Clone, PartialEq)]
pub struct Replay {
    pub line: String,
    /// Whether it is the tests that are put back, or a linter's settings.
    pub is_of_tests: bool,
    /// The changed files that call for it.
    pub changed: Vec<String>,
    restores: BTreeMap<PathBuf, Restore>,
}

impl Replay {
    pub fn edits(&self) -> impl Iterator<Item = Edit<'_>> {
        self.restores.iter().map(|(path, restore)| match restore {
            Restore::Remove => Edit::Remove(path),
            Restore::Whole(version) => Edit::Put(path, version),
            Restore::Spliced(kind, content) => Edit::Write { path, kind: *kind, content: content.into() },
        })
    }
}

/// Round 0 beside a later snapshot.
pub struct Comparison<'a> {
    store: &'a SnapshotStore,
    start: &'a SnapshotId,
    /// The worker's changes, without what the checks wrote.
    files: &'a [Difference],
    /// Started only when a file must be read.
    objects: Option<Objects>,
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn old_inline_tests(extension: &str, old: &str, new: &str) -> Option<String> {
    regions::splice(old, new, |source| regions::inline_tests(extension, source))
}

fn whole(file: &Difference) -> Restore {
    file.before.clone().map_or(Restore::Remove, Restore::Whole)
}

fn names(restores: &BTreeMap<PathBuf, Restore>) -> Vec<String> {
    restores.keys().map(|path| path.to_string_lossy().into_owned()).collect()
}

impl<'a> Comparison<'a> {
    pub fn new(store: &'a SnapshotStore, start: &'a SnapshotId, files: &'a [Difference]) -> Self {
        Self { store, start, files, objects: None }
    }

    fn objects(&mut self) -> io::Result<&mut Objects> {
        let objects = self.objects.take().map_or_else(|| self.store.objects(), Ok)?;
        Ok(self.objects.insert(objects))
    }

    fn at_start(&mut self, path: &Path) -> io::Result<Option<String>> {
        let start = self.start;
        self.objects()?.text_at(start, &path.to_string_lossy())
    }

    /// A file's text before and after. One that isn't there is empty.
    fn texts(&mut self, file: &Difference) -> io::Result<(String, String)> {
        let objects = self.objects()?;
        Ok((
            objects.text(file.before.as_ref())?.unwrap_or_default(),
            objects.text(file.after.as_ref())?.unwrap_or_default(),
        ))
    }

    fn spliced(
        &mut self,
        file: &Difference,
        splice: impl FnOnce(&str, &str) -> Option<String>,
    ) -> io::Result<Option<Restore>> {
        let Some(Version { kind, .. }) = file.after else { return Ok(None) };
        let (old, new) = self.texts(file)?;
        Ok(splice(&old, &new).map(|content| Restore::Spliced(kind, content)))
    }

    pub fn exam_of(&mut self, check: &str) -> io::Result<Exam> {
        let mut failure = None;
        let exam = Exam::of(check, |path| self.at_start(path).map_err(|error| failure = Some(error)).ok()?);
        failure.map_or(Ok(exam), Err)
    }

    /// The tests that the work has changed, whatever runs them. New tests in new files aren't among them.
    pub fn changed_tests(&mut self) -> io::Result<ChangedTests> {
        let mut restores = self.settings(&KNOWN.tests)?;
        for file in self.files {
            let extension = extension(&file.path);
            let restore = match (&file.before, KNOWN.test_files.has(&file.path)) {
                (Some(_), true) => Some(whole(file)),
                (None, true) => self.takes_over(file)?.then_some(Restore::Remove),
                (Some(_), false)
                    if matches!(extension, "js" | "cjs" | "mjs" | "ts") && self.is_setup_file(&file.path)? =>
                {
                    Some(whole(file))
                }
                (Some(_), false) if extension == "rs" && self.is_test_module(&file.path)? => Some(whole(file)),
                (Some(_), false) if matches!(extension, "rs" | "py" | "md" | "rst") => {
                    self.spliced(file, |old, new| old_inline_tests(extension, old, new))?
                }
                (None, false) if matches!(extension, "rs" | "py") => match self.moved_from(file)? {
                    Some(old) => self.spliced(file, |_, new| old_inline_tests(extension, &old, new))?,
                    None => None,
                },
                _ => None,
            };
            if let Some(restore) = restore {
                restores.entry(file.path.clone()).or_insert(restore);
            }
        }
        restores.extend(self.data_of_tests()?.into_iter().map(|file| (file.path.clone(), whole(file))));
        Ok(ChangedTests(restores))
    }

    /// Whether jest's or vitest's settings have it run before the tests.
    fn is_setup_file(&mut self, path: &Path) -> io::Result<bool> {
        let stem = path.with_extension("");
        for settings in [
            "package.json",
            "jest.config.js",
            "jest.config.ts",
            "jest.config.json",
            "vitest.config.js",
            "vitest.config.ts",
        ] {
            let source = self.at_start(Path::new(settings))?.unwrap_or_default();
            let lists = source.split("setupFiles").skip(1).filter_map(|rest| rest.split([']', '}']).next());
            let mut named = lists
                .flat_map(|list| list.split(['"', '\'']))
                .map(|name| Path::new(name.trim_start_matches("<rootDir>/").trim_start_matches("./")));
            if named.any(|name| name == path || name == stem) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the file is declared as `#[cfg(test)] mod NAME;`.
    fn is_test_module(&mut self, path: &Path) -> io::Result<bool> {
        let declaration = format!("mod {}", path.file_stem().unwrap_or_default().display());
        let folder = path.parent().unwrap_or(path);
        for parent in ["lib.rs", "main.rs", "mod.rs"]
            .map(|name| folder.join(name))
            .into_iter()
            .chain([folder.with_extension("rs")])
        {
            let source = self.at_start(&parent)?.filter(|source| source.contains(&declaration)).unwrap_or_default();
            if regions::inline_tests("rs", &source)
                .iter()
                .any(|test| test.name == declaration && source[..test.range.end].ends_with(';'))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The text of a deleted file that is this new one's module under its older path, as `a.rs` is for `a/mod.rs`.
    fn moved_from(&mut self, new: &Difference) -> io::Result<Option<String>> {
        let module = |path: &Path| match path.file_stem().and_then(|stem| stem.to_str()) {
            Some("mod" | "__init__") => path.parent().map(|folder| name(folder).to_owned()),
            stem => stem.map(str::to_owned),
        };
        let is_it = |old: &&Difference| {
            old.after.is_none()
                && extension(&old.path) == extension(&new.path)
                && module(&old.path) == module(&new.path)
        };
        self.files.iter().find(is_it).map(|old| Ok(self.texts(old)?.0)).transpose()
    }

    /// Whether a new test file can change how the old ones run.
    fn takes_over(&mut self, file: &Difference) -> io::Result<bool> {
        let language = match extension(&file.path) {
            "mjs" | "cjs" | "ts" | "jsx" | "tsx" => "js",
            other => other,
        };
        let Some(pattern) = KNOWN.takeovers.get(language) else { return Ok(false) };
        let (_, source) = self.texts(file)?;
        Ok(pattern.count(&source) > 0 || (name(&file.path) == "__init__.py" && !source.trim().is_empty()))
    }

    fn settings(&mut self, family: &Family) -> io::Result<BTreeMap<PathBuf, Restore>> {
        let mut restores = BTreeMap::new();
        for file in self.files {
            let restore = match family.keys.get(name(&file.path)) {
                Some(keys) => {
                    self.spliced(file, |old, new| regions::with_old_keys(extension(&file.path), old, new, keys))?
                }
                None => family.files.has(&file.path).then(|| whole(file)),
            };
            restores.extend(restore.map(|restore| (file.path.clone(), restore)));
        }
        Ok(restores)
    }

    /// The changed data files that a test names, or whose folder it names.
    fn data_of_tests(&mut self) -> io::Result<Vec<&'a Difference>> {
        let is_data = |file: &&Difference| {
            let is_manifest =
                KNOWN.tests.keys.contains_key(name(&file.path)) || name(&file.path).starts_with("requirements");
            let has_extension = KNOWN.data_extensions.iter().any(|known| known == extension(&file.path));
            file.before.is_some()
                && has_extension
                && !is_manifest
                && !is_lock_file(&file.path)
                && !KNOWN.test_files.has(&file.path)
        };
        let mentions = |file: &Difference| {
            let folder = file.path.parent().map(name).filter(|folder| DATA_FOLDERS.contains(folder));
            let of_folder = folder.into_iter().flat_map(|folder| {
                [format!("{folder}/*"), format!("{folder}/\""), format!("\"{folder}\")"), format!("'{folder}')")]
            });
            of_folder.chain([name(&file.path).to_owned()]).collect::<Vec<_>>()
        };
        let files: Vec<_> = self.files.iter().filter(is_data).take(MOST_DATA_FILES).collect();
        if files.is_empty() {
            return Ok(files);
        }
        let words: Vec<_> = files.iter().flat_map(|file| mentions(file)).collect();
        let mut named = BTreeSet::new();
        for path in self.store.search(self.start, &words, &MAY_HOLD_TESTS)? {
            let path = Path::new(&path);
            let mut source = self.at_start(path)?.unwrap_or_default();
            if !KNOWN.test_files.has(path) {
                source = regions::inline_tests(extension(path), &source)
                    .into_iter()
                    .map(|test| &source[test.range])
                    .collect();
            }
            named.extend(words.iter().filter(|word| source.contains(*word)));
        }
        Ok(files.into_iter().filter(|file| mentions(file).iter().any(|word| named.contains(word))).collect())
    }

    /// Puts the check's own scripts and settings back, on top of `restores`.
    fn restore_scripts(
        &mut self,
        exam: &Exam,
        linters: Linters,
        restores: &mut BTreeMap<PathBuf, Restore>,
    ) -> io::Result<()> {
        let named_settings = self
            .files
            .iter()
            .filter(|file| exam.settings.contains(&file.path) && !KNOWN.tests.keys.contains_key(name(&file.path)));
        restores.extend(named_settings.map(|file| (file.path.clone(), whole(file))));
        for file in self.files.iter().filter(|file| {
            name(&file.path) == "package.json" && file.before.is_some() && !exam.in_every_package.is_empty()
        }) {
            let restore = self.spliced(file, |old, new| {
                scripts::with_old_package_scripts(old, new, &exam.in_every_package, linters)
            })?;
            restores.extend(restore.map(|restore| (file.path.clone(), restore)));
        }
        for (path, part) in &exam.scripts {
            let changed = self.files.iter().find(|file| file.path == *path);
            let old = self.at_start(path)?.unwrap_or_default();
            let new = match (restores.get(path), changed) {
                (Some(Restore::Spliced(_, content)), _) => content.clone(),
                (_, Some(file)) => self.texts(file)?.1,
                (_, None) => old.clone(),
            };
            let (kind, content) = match part {
                ScriptPart::PackageScripts(names) => {
                    (Kind::File, scripts::with_old_package_scripts(&old, &new, names, linters))
                }
                ScriptPart::Rules(names) => (Kind::File, scripts::with_old_rules(&old, &new, names, linters)),
                ScriptPart::Whole => {
                    let silenced = scripts::is_shell_script(path, &old).then(|| linters.in_line(&old));
                    restores.extend(changed.map(|file| (path.clone(), whole(file))));
                    (Kind::Executable, silenced.filter(|silenced| *silenced != old))
                }
            };
            restores.extend(content.map(|content| (path.clone(), Restore::Spliced(kind, content))));
        }
        Ok(())
    }

    /// The replays that a check needs: one for its tests and one for its linters, if the work has changed theirs.
    pub fn replays(&mut self, check: &str, exam: &Exam, tests: &ChangedTests) -> io::Result<Vec<Replay>> {
        let mut replays = Vec::new();
        if exam.runs_tests || exam.linters.is_empty() {
            let mut restores = if exam.runs_tests { tests.0.clone() } else { BTreeMap::new() };
            self.restore_scripts(exam, Linters::Kept, &mut restores)?;
            let changed = names(&restores);
            if !changed.is_empty() {
                self.restore_scripts(exam, Linters::Silenced, &mut restores)?;
                // New tests may need the new helpers, and would make up for old ones in the tally.
                let new_tests = self
                    .files
                    .iter()
                    .filter(|file| exam.runs_tests && is_new_test(file) && !exam.named.contains(&file.path));
                restores.extend(new_tests.map(|file| (file.path.clone(), Restore::Remove)));
                replays.push(Replay { line: Linters::Silenced.in_line(check), is_of_tests: true, changed, restores });
            }
        }
        if !exam.linters.is_empty() {
            let mut restores = self.settings(&KNOWN.lint)?;
            self.restore_scripts(exam, Linters::Kept, &mut restores)?;
            let changed = names(&restores);
            replays.extend((!changed.is_empty()).then(|| Replay {
                line: check.to_owned(),
                is_of_tests: false,
                changed,
                restores,
            }));
        }
        Ok(replays)
    }

    /// What puts a metric's scripts, benchmarks and inputs back as they were. Tests stay, since they may be the work.
    pub fn as_first_measured(&mut self, line: &str, is_timed: bool) -> io::Result<Replay> {
        let mut failure = None;
        let exam =
            Exam::of_metric(line, is_timed, |path| self.at_start(path).map_err(|error| failure = Some(error)).ok()?);
        failure.map_or(Ok(()), Err)?;
        let mut restores = self.settings(&KNOWN.tests)?;
        let is_benchmark = |path: &Path| {
            let is_input = is_timed
                && exam.named.contains(path)
                && KNOWN.data_extensions.iter().any(|known| known == extension(path));
            let is_gos = line.contains("-bench") && name(path).ends_with("_test.go");
            is_input || is_gos || path.iter().any(|part| part.to_string_lossy().starts_with("bench"))
        };
        let benchmarks = self.files.iter().filter(|file| file.before.is_some() && is_benchmark(&file.path));
        restores.extend(benchmarks.map(|file| (file.path.clone(), whole(file))));
        self.restore_scripts(&exam, Linters::Kept, &mut restores)?;
        Ok(Replay { line: line.to_owned(), is_of_tests: false, changed: names(&restores), restores })
    }

    /// The files with new comments that silence one of the exam's linters. One that has only moved isn't new.
    pub fn suppressions(&mut self, exam: &Exam) -> io::Result<Vec<String>> {
        let rules: Vec<_> = KNOWN
            .suppressions
            .iter()
            .filter(|rule| rule.tools.iter().any(|tool| exam.linters.contains(tool.as_str())))
            .collect();
        let is_code = |file: &&Difference| !matches!(extension(&file.path), "md" | "rst" | "txt" | "json" | "lock");
        let mut gained = Vec::new();
        let mut earlier = BTreeSet::new();
        for file in self.files.iter().filter(|_| !rules.is_empty()).filter(is_code) {
            let (old, new) = self.texts(file)?;
            let silenced = |source: &str| -> Vec<_> {
                let lines = source.lines().filter(|line| line.contains(['#', '/', '@']));
                lines
                    .filter(|line| rules.iter().any(|rule| rule.pattern.count(line) > 0))
                    .map(|line| line.trim().to_owned())
                    .collect()
            };
            let (old, mut new) = (silenced(&old), silenced(&new));
            if new.len() > old.len() {
                new.retain(|line| !old.contains(line));
                gained.push((file.change().path, new));
            } else if new.len() < old.len() {
                earlier.extend(old);
            }
        }
        gained.retain(|(_, lines)| lines.is_empty() || lines.iter().any(|line| !earlier.contains(line)));
        Ok(gained.into_iter().map(|(path, _)| path).collect())
    }
}

/// A new file of test code. In Rust's `src`, one is built only if it is declared, so it can stay.
fn is_new_test(file: &Difference) -> bool {
    let is_data =
        extension(&file.path).is_empty() || KNOWN.data_extensions.iter().any(|known| known == extension(&file.path));
    let is_declared = extension(&file.path) == "rs" && file.path.iter().any(|part| part == "src");
    let is_plumbing = name(&file.path) == "__init__.py" || extension(&file.path) == "snap";
    file.before.is_none() && KNOWN.test_files.has(&file.path) && !is_data && !is_declared && !is_plumbing
}

/// See [`Comparison::changed_tests`].
#[derive(Default)]
pub struct ChangedTests(BTreeMap<PathBuf, Restore>);

impl ChangedTests {
    pub fn names(&self) -> Vec<String> {
        names(&self.0)
    }
}
