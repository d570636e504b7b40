//! `errors --export` and `--import`: the error stack as text, to be corrected in a spreadsheet.

use std::collections::{HashMap, VecDeque};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef},
        util::display::array_value_to_string,
    },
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
                .map(|(request, part)| (request.id, part.clone()));
            for (id, old) in stacks.collect_vec() {
                let (mut stack, mut corrected) = (Vec::new(), Vec::new());
                for segment in draft.segments(old.stack)?.iter() {
                    let (rows, touched) = import.apply(id, Stacked::read(segment, &source)?)?;
                    let earlier = segment.slot(&Hidden::Earlier.id()) == Slot::Constant { is: Some(1) };
                    let write =
                        |keep: &[bool]| stack::write(&draft.writer, &source, &[rows.filter(keep)?], earlier);
                    stack.extend(write(&rows.notes.iter().map(|note| !note.dropped).collect_vec())?);
                    corrected.extend(write(&touched)?);
                }
                let part = target.request_mut(id).parts.iter_mut().find(|part| part.place == old.place);
                if let Some(part) = part.filter(|_| !corrected.is_empty()) {
                    part.corrected = draft.set([&draft.segments(old.corrected)?, &corrected[..]].concat());
                    (part.stacked, part.stack) = (count(&stack), draft.set(stack));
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
                "nothing was imported; correct the line, or start again from `deltachain \
                 errors {} --export FILE`",
                self.dtp
            ),
        )
    }

    /// The rows as the sheet has them, and which of them it has corrected or dropped.
    fn apply(&mut self, request: RequestId, mut piece: Stacked) -> Result<(Stacked, Vec<bool>)> {
        piece.flip_signs(self.source)?;
        let scalars = |values: &ArrayRef| {
            (0..values.len()).map(|row| ScalarValue::try_from_array(values, row)).try_collect()
        };
        let mut fields: Vec<Vec<ScalarValue>> = piece.fields.iter().map(scalars).try_collect()?;
        let mut touched = vec![false; piece.notes.len()];
        for (row, touched) in touched.iter_mut().enumerate() {
            let identity = (request, piece.notes[row].record.unwrap_or(0));
            if let Some(line) = self.rows.get_mut(&identity).and_then(VecDeque::pop_front) {
                *touched = self.edit(line, &mut piece, &mut fields, row)?;
            }
        }
        piece.fields = fields.into_iter().map(ScalarValue::iter_to_array).try_collect()?;
        piece.flip_signs(self.source)?;
        Ok((piece, touched))
    }

    /// Takes a line into a row of `piece`, whose new values go to `fields`. Tells whether it differed.
    fn edit(
        &mut self,
        (line, new): &Line,
        piece: &mut Stacked,
        fields: &mut [Vec<ScalarValue>],
        row: usize,
    ) -> Result<bool> {
        match self.action.map_or(String::new(), |column| new[column].trim().to_lowercase()).as_str() {
            "" => {}
            "drop" => {
                self.dropped += 1;
                piece.notes[row].dropped = true;
                return Ok(true);
            }
            other => {
                return Err(
                    self.refusal(*line, &format!("`{ACTION}` is `{other}`, but may only be `drop` or empty"))
                );
            }
        }
        let old = cells(self.source, piece, row)?;
        let edits =
            self.columns.iter().enumerate().filter_map(|(index, column)| Some((index, &new[(*column)?])));
        let edits = edits.filter(|(index, new)| is_edit(&old[*index], new)).collect_vec();
        let fault = &mut piece.notes[row].fault;
        for &(index, text) in &edits {
            let name = self.source.fields.get(index).map_or(MODE, |field| &field.name);
            let refuse = |cause: String| self.refusal(*line, &format!("`{name}`: {cause}"));
            match self.source.fields.get(index) {
                Some(field) if text.is_empty() => {
                    fields[index][row] = field.field_type().arrow().try_into()?
                }
                Some(field) => fields[index][row] = convert::value(text, &field.def).map_err(refuse)?,
                None => {
                    let mode = RecordMode::from_letter(text);
                    piece.modes[row] =
                        mode.ok_or_else(|| refuse(format!("`{text}` is no record mode")))? as i64;
                }
            }
            fault.cells.remove(name);
        }
        if !edits.is_empty() && fault.cells.is_empty() {
            (fault.text, fault.reason) = (None, "corrected by hand, and not tried yet".to_owned());
        }
        self.corrected += u64::from(!edits.is_empty());
        Ok(!edits.is_empty())
    }
}

/// Spreadsheets drop leading zeros and shorten long numbers by themselves, which is no correction.
fn is_edit(old: &str, new: &str) -> bool {
    let digits = !old.is_empty() && old.bytes().all(|byte| byte.is_ascii_digit());
    let lost_zeros =
        old.strip_suffix(new).is_some_and(|lost| !new.is_empty() && lost.bytes().all(|byte| byte == b'0'));
    old != new && !(digits && (lost_zeros || new.contains("E+")))
}
