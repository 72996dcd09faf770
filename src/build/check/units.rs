//! Whether the units that a recipe starts are in the image, and can start.

use super::{Findings, Merged, hints};
use crate::image::tree::{ImagePath, Mode, View};
use crate::support::error::{Error, Located, Result, error};
use crate::support::names::unit_template;
use crate::support::text;

const UNIT_DIRECTORIES: [&str; 2] = ["/usr/local/lib/systemd/system", "/usr/lib/systemd/system"];
const MAX_UNIT_SIZE: u64 = 1 << 20;
const COMMAND_KEYS: [&str; 4] = [
    "ExecCondition",
    "ExecStartPre",
    "ExecStart",
    "ExecStartPost",
];

fn shipped_units<'a>(merged: &Merged<'a>) -> Vec<&'a ImagePath> {
    let mut units = Vec::new();
    for directory in UNIT_DIRECTORIES.map(ImagePath::fixed) {
        let files = merged
            .tree()
            .children(&directory)
            .filter(|(_, node)| !node.is_directory());
        units.extend(files.map(|(path, _)| path));
    }
    units
}

/// The unit's own file, or else its template's.
fn file_of<'a>(unit: &str, shipped: &[&'a ImagePath]) -> Option<&'a ImagePath> {
    let named = |name: &str| shipped.iter().copied().find(|path| path.name() == name);
    named(unit).or_else(|| named(&unit_template(unit)?))
}

pub fn missing_unit(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    let shipped = shipped_units(merged);
    for unit in &merged.recipe.units {
        if file_of(unit, &shipped).is_none() {
            let hint = match text::nearest(unit, shipped.iter().map(|path| path.name())) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => "have a source put it in /usr/lib/systemd/system".to_owned(),
            };
            let finding = error!("the image does not ship the unit `{}`", unit.value);
            findings.add(finding.at(&unit.at).hint(hint));
        }
    }
    Ok(())
}

/// An item of `units` that the image ships.
pub struct StartedUnit<'a> {
    pub name: &'a Located<String>,
    pub file: &'a ImagePath,
    /// The unit's file, and then its drop-ins.
    pub text: String,
}

impl StartedUnit<'_> {
    /// The first word of each of a key's lines.
    pub fn words_of(&self, key: &str) -> Vec<&str> {
        let mut words = Vec::new();
        for (name, value) in self.text.lines().filter_map(|line| line.split_once('=')) {
            match value.split_whitespace().next() {
                _ if name.trim() != key => {}
                Some(word) => words.push(word),
                // An empty value resets the list.
                None => words.clear(),
            }
        }
        words
    }

    /// The paths that a key's lines start with, but for those that may fail or that systemd fills in.
    fn required_paths(&self, key: &str) -> Vec<&str> {
        let words = self.words_of(key).into_iter();
        words
            .map(|word| word.trim_start_matches(['@', ':', '+', '!']))
            .filter(|path| path.starts_with('/') && !path.contains(['%', '$', '*', '\\']))
            .collect()
    }

    /// The programs without which the unit does not start.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        COMMAND_KEYS.iter().flat_map(|key| self.required_paths(key))
    }
}

pub fn started_units<'a>(
    merged: &Merged<'a>,
    findings: &mut Findings,
) -> Result<Vec<StartedUnit<'a>>> {
    let shipped = shipped_units(merged);
    let mut units = Vec::new();
    for name in &merged.recipe.units {
        let Some(file) = file_of(name, &shipped) else {
            continue;
        };
        let directory = format!("{file}.d").parse()?;
        let mut drop_ins = merged.tree().list(&directory)?;
        drop_ins.retain(|path| path.name().ends_with(".conf"));
        let mut text = String::new();
        for path in [file].into_iter().chain(&drop_ins) {
            let part = findings.attempt(merged.tree().read_text(path, MAX_UNIT_SIZE));
            text += &part.flatten().unwrap_or_default();
            text.push('\n');
        }
        units.push(StartedUnit { name, file, text });
    }
    Ok(units)
}

pub fn unit_cannot_start(merged: &Merged<'_>, findings: &mut Findings) -> Result<()> {
    for unit in started_units(merged, findings)? {
        let StartedUnit { name, file, .. } = unit;
        let mut faults = Vec::new();
        if merged
            .tree()
            .locate(file)
            .is_ok_and(|(real, _)| real.as_str() == "/dev/null")
        {
            faults
                .push(error!("it is masked by a link to /dev/null").hint("take it out of `units`"));
        }
        for program in unit.programs() {
            faults.extend(program_fault(merged, program, findings));
        }
        for settings in unit.required_paths("EnvironmentFile") {
            faults.extend(merged.lacks(settings, findings));
        }
        for fault in faults {
            let finding = fault.context(format!("the unit `{}` cannot start", name.value));
            findings.add_for(file, finding.at(&name.at));
        }
    }
    Ok(())
}

fn program_fault(merged: &Merged<'_>, program: &str, findings: &mut Findings) -> Option<Error> {
    merged.lacks(program, findings).or_else(|| {
        let real = merged.program(program).ok()??;
        let is_executable = merged.tree().get(&real)?.mode.is_executable();
        let fault =
            error!("{program} is not executable").hint(hints::mode(&real, Mode::EXECUTABLE));
        (!is_executable).then_some(fault)
    })
}
