//! `errors --export` and `--import`: the error stack as text, to be corrected in a spreadsheet.

use std::collections::{HashMap, VecDeque};

use datafusion::{
    arrow::{array::Array, util::display::array_value_to_string},
    common::ScalarValue,
};
use itertools::Itertools;

use crate::{
    context::Context,
    convert,
    engine::Engine,
    error::{Error, Result},
    ids::RequestId,
    mode::RecordMode,
    report::{Report, counted},
    stack::{self, Stack, Stacked},
    storage::{Slot, count},
    table::{Hidden, Table},
};

const REQUEST: &str = "_request";
const RECORD: &str = "_record";
const MODE: &str = "_mode";
const ACTION: &str = "_action";

/// Rows of text under a header. An empty cell is NULL.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sheet {
    /// What messages call it.
    pub name: String,
    pub header: Vec<String>,
    pub rows: Vec<Line>,
}

/// A line's number and its cells.
type Line = (u64, Vec<String>);

/// The text of a row's fields and then its mode, as the source sent them.
fn cells(source: &Table, piece: &Stacked, row: usize) -> Result<Vec<String>> {
    let unread = &piece.notes[row].fault.cells;
    let field = |(field, values): (&crate::table::Column, &dyn Array)| match unread.get(&field.name) {
        Some(text) => Ok(text.clone()),
        None => Ok(array_value_to_string(values, row)?),
    };
    let mode = unread
        .get(MODE)
        .cloned()
        .unwrap_or_else(|| RecordMode::from_code(piece.modes[row]).letter().to_owned());
    source.fields.iter().zip(piece.fields.iter().map(AsRef::as_ref)).map(field).chain([Ok(mode)]).collect()
}

impl Engine {
    pub fn export_errors(&self, context: Context<'_>, dtp: &str) -> Result<Sheet> {
        let _pin = self.folder.pin()?;
        let Stack { source, pieces } = Stack::read(&self.snapshot(context)?, context.model.dtp(dtp)?)?;
        let fields = source.fields.iter().map(|field| field.spelling.as_str());
        let header = [REQUEST, RECORD]
            .into_iter()
            .chain(fields)
            .chain([MODE, ACTION, "_reason", "_file", "_line", "_text"]);
        let mut sheet =
            Sheet { name: dtp.to_owned(), header: header.map(str::to_owned).collect(), rows: Vec::new() };
        for (request, piece) in &pieces {
            for (row, note) in piece.notes.iter().enumerate() {
                let number = |number: Option<u64>| number.map(|number| number.to_string());
                let fault = note.fault.clone();
                let identity = [request.to_string(), number(note.record).unwrap_or_default()];
                let about = [None, Some(fault.reason), fault.file, number(fault.line), fault.text]
                    .map(Option::unwrap_or_default);
                sheet.rows.push((
                    sheet.rows.len() as u64 + 2,
                    [&identity[..], &cells(&source, piece, row)?, &about].concat(),
                ));
            }
        }
        Ok(sheet)
    }

    /// Takes over the cells that differ from the stack's, and drops the rows whose `_action` says so.
    /// Rows and columns that the sheet lacks stay as they are.
    pub fn import_errors(&self, context: Context<'_>, name: &str, sheet: &Sheet) -> Result<Report> {
        let dtp = context.model.dtp(name)?;
        self.change(context, &dtp.target.name, |draft| {
            let (source, mut target) = (draft.object(&dtp.source)?.table, draft.object(&dtp.target)?);
            let mut import = Import::new(sheet, &source, &dtp.name)?;
            let stacks = target
                .stacks(&draft.dtp_id(dtp))
                .into_iter()
                .map(|(request, part)| (request.id, part.place.clone(), part.stack));
            for (id, place, stack) in stacks.collect_vec() {
                let before = (import.corrected, import.dropped);
                let mut segments = Vec::new();
                for segment in draft.segments(stack)?.iter() {
                    let corrected = import.apply(id, Stacked::read(segment, &source)?)?;
                    let earlier = segment.slot(&Hidden::Earlier.id()) == Slot::Constant { is: Some(1) };
                    segments.extend(stack::write(&draft.writer, &source, corrected.as_slice(), earlier)?);
                }
                let part = target.request_mut(id).parts.iter_mut().find(|part| part.place == place);
                if let Some(part) = part.filter(|_| before != (import.corrected, import.dropped)) {
                    (part.stacked, part.stack) = (count(&segments), draft.set(segments));
                }
            }
            if let Some((line, _)) = import.rows.values().flatten().min() {
                return Err(import.refusal(*line, "this row is not on the error stack, or not any more"));
            }
            let mut report = Report { rows: import.corrected + import.dropped, ..Report::default() };
            report.note(format!(
                "corrected {} and dropped {}; an `error_dtp: {}` step loads what passes",
                counted(import.corrected, "row"),
                import.dropped,
                dtp.name
            ));
            draft.commit(&[&target], report)
        })
    }
}

struct Import<'a> {
    sheet: &'a Sheet,
    source: &'a Table,
    dtp: &'a str,
    /// The sheet's column for each field, and then for the mode.
    columns: Vec<Option<usize>>,
    action: Option<usize>,
    /// The rows not yet matched, by request and record.
    rows: HashMap<(RequestId, u64), VecDeque<&'a Line>>,
    corrected: u64,
    dropped: u64,
}

impl<'a> Import<'a> {
    fn new(sheet: &'a Sheet, source: &'a Table, dtp: &'a str) -> Result<Self> {
        let find = |name: &str| sheet.header.iter().position(|title| title.trim().to_lowercase() == name);
        let columns = source.fields.iter().map(|field| field.name.as_str()).chain([MODE]).map(find).collect();
        let mut import = Self {
            sheet,
            source,
            dtp,
            columns,
            action: find(ACTION),
            rows: HashMap::new(),
            corrected: 0,
            dropped: 0,
        };
        let Some((request, record)) = find(REQUEST).zip(find(RECORD)) else {
            return Err(import.refusal(1, &format!("the columns `{REQUEST}` and `{RECORD}` are missing")));
        };
        for row @ (line, cells) in &sheet.rows {
            let identity = || {
                Some((
                    RequestId(cells.get(request)?.trim().parse().ok()?),
                    cells.get(record)?.trim().parse().ok()?,
                ))
            };
            match identity() {
                _ if cells.len() != sheet.header.len() => {
                    return Err(import.refusal(*line, "it does not have as many cells as the header"));
                }
                Some(identity) => import.rows.entry(identity).or_default().push_back(row),
                None => {
                    return Err(
                        import.refusal(*line, &format!("`{REQUEST}` and `{RECORD}` must stay as they were"))
                    );
                }
            }
        }
        Ok(import)
    }

    fn refusal(&self, line: u64, cause: &str) -> Error {
        Error::refused(
            format!("{}:{line}: {cause}", self.sheet.name),
            format!(
                "nothing was imported; correct the line, or start again from `deltachain errors {} --export FILE`",
                self.dtp
            ),
        )
    }

    /// `None` if no row is left.
    fn apply(&mut self, request: RequestId, mut piece: Stacked) -> Result<Option<Stacked>> {
        piece.flip_signs(self.source)?;
        let mut values = vec![Vec::new(); piece.fields.len()];
        let mut kept = Stacked { fields: Vec::new(), modes: Vec::new(), notes: Vec::new() };
        for row in 0..piece.notes.len() {
            let mut fields: Vec<ScalarValue> =
                piece.fields.iter().map(|values| ScalarValue::try_from_array(values, row)).try_collect()?;
            let (mut mode, mut note) = (piece.modes[row], piece.notes[row].clone());
            if let Some((line, new)) =
                self.rows.get_mut(&(request, note.record.unwrap_or(0))).and_then(VecDeque::pop_front)
            {
                match self.action.map_or(String::new(), |column| new[column].trim().to_lowercase()).as_str() {
                    "" => {}
                    "drop" => {
                        self.dropped += 1;
                        continue;
                    }
                    other => {
                        return Err(self.refusal(
                            *line,
                            &format!("`{ACTION}` is `{other}`, but may only be `drop` or empty"),
                        ));
                    }
                }
                let old = cells(self.source, &piece, row)?;
                let edits = self
                    .columns
                    .iter()
                    .enumerate()
                    .filter_map(|(index, column)| Some((index, &new[(*column)?])));
                let edits = edits.filter(|(index, new)| is_edit(&old[*index], new)).collect_vec();
                for &(index, text) in &edits {
                    let name = self.source.fields.get(index).map_or(MODE, |field| &field.name);
                    let refuse = |cause: String| self.refusal(*line, &format!("`{name}`: {cause}"));
                    match self.source.fields.get(index) {
                        Some(field) if text.is_empty() => {
                            fields[index] = ScalarValue::try_from(field.field_type().arrow())?
                        }
                        Some(field) => fields[index] = convert::value(text, &field.def).map_err(refuse)?,
                        None => {
                            mode = RecordMode::from_letter(text)
                                .ok_or_else(|| refuse(format!("`{text}` is no record mode")))?
                                as i64
                        }
                    }
                    note.fault.cells.remove(name);
                }
                if !edits.is_empty() {
                    self.corrected += 1;
                    if note.fault.cells.is_empty() {
                        (note.fault.text, note.fault.reason) =
                            (None, "corrected by hand, and not tried yet".to_owned());
                    }
                }
            }
            values.iter_mut().zip(fields).for_each(|(column, value)| column.push(value));
            kept.modes.push(mode);
            kept.notes.push(note);
        }
        if kept.notes.is_empty() {
            return Ok(None);
        }
        kept.fields = values.into_iter().map(ScalarValue::iter_to_array).try_collect()?;
        kept.flip_signs(self.source)?;
        Ok(Some(kept))
    }
}

/// Spreadsheets drop leading zeros and shorten long numbers by themselves, which is no correction.
fn is_edit(old: &str, new: &str) -> bool {
    let digits = !old.is_empty() && old.bytes().all(|byte| byte.is_ascii_digit());
    let lost_zeros =
        old.strip_suffix(new).is_some_and(|lost| !new.is_empty() && lost.bytes().all(|byte| byte == b'0'));
    old != new && !(digits && (lost_zeros || new.contains("E+")))
}
