//! The checks of a file source's settings.

use engine::{Problem, Variables};

use super::listing::{self, has_wildcard};
use crate::files::check_address;
use crate::sources::{
    SourceDef,
    settings::Format,
    shape::{Shape, folded},
};

pub fn check(def: &SourceDef, name: &str, variables: &dyn Variables) -> Vec<Problem> {
    let mut problems = Vec::new();
    let Some(file) = &def.file else { return problems };
    if let Err(problem) = listing::pattern(file, variables).and_then(|_| check_address(file, variables)) {
        problems.push(problem.under(&["file"]));
    }
    if let Some(Err(cause)) = def.sheet.as_ref().map(|sheet| sheet.text(variables)) {
        problems.push(Problem::new(cause).under(&["sheet"]));
    }
    if def.delta.is_none() && has_wildcard(file, variables) {
        problems.push(
            Problem::new("a source whose `file` has a wildcard must say what each file holds")
                .help(
                    "add `delta: full` if each is the whole current state, or else `delta: new`, `after`, \
                     `after_delete`, `additive` or `before_after`",
                )
                .under(&["file"]),
        );
    }

    // A pattern that leaves the extension open may match any format.
    let named = Some(Format::of(&file.0)).filter(|format| *format != Format::Csv || file.0.ends_with(".csv"));
    if let Some(format) = def.format.or(named) {
        let is_table = matches!(format, Format::Csv | Format::Xlsx);
        let idle = [
            ("separator", def.separator.is_some() && format != Format::Csv),
            ("encoding", def.encoding.is_some() && matches!(format, Format::Parquet | Format::Xlsx)),
            ("header", def.header == Some(false) && !is_table),
            ("sheet", def.sheet.is_some() && format != Format::Xlsx),
            ("record_mode", def.record_mode.is_some() && format == Format::Debezium),
        ];
        let format = format!("{format:?}").to_lowercase();
        problems.extend(idle.into_iter().filter(|(_, idle)| *idle).map(|(key, _)| {
            Problem::new(format!("`{key}` has no meaning in a {format} file"))
                .help("leave it out, or say with `format` what the file is")
                .under(&[key])
        }));
    }

    let shape = Shape::new(name, def);
    let (fields, modes) = shape.wanted.split_at(shape.fields.len());
    let is_placed = |name: &str| {
        name.parse::<usize>().is_ok() || fields.iter().any(|field| folded(&field.name) == folded(name))
    };
    if let Some(lost) = modes.iter().find(|mode| def.header == Some(false) && !is_placed(&mode.name)) {
        problems.push(
            Problem::new(format!("without a header, nothing says where the column `{}` is", lost.name))
                .help("give its number, as in `record_mode: 1`, or list it among the fields")
                .under(&["record_mode"]),
        );
    }
    problems
}
