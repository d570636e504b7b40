//! Reads a row's record mode from its columns.

use engine::{
    DeltaProcess, RecordMode,
    convert::{quoted, whole},
};

pub enum ModeColumns {
    None,
    /// SAP's letter, in the column of this name.
    Letter(String),
    Odq,
}

impl ModeColumns {
    pub fn new(record_mode: Option<&str>) -> Self {
        match record_mode {
            None => Self::None,
            Some(name) if name.eq_ignore_ascii_case("odq") => Self::Odq,
            Some(name) => Self::Letter(name.to_owned()),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::None => vec![],
            Self::Letter(name) => vec![name],
            Self::Odq => vec!["ODQ_CHANGEMODE", "ODQ_ENTITYCNTR"],
        }
    }

    /// The mode for the cells of a row's mode columns. Only `Odq` has a `counter`.
    #[inline]
    pub fn read(&self, letter: &str, counter: &str, process: DeltaProcess) -> Result<RecordMode, String> {
        let mode = match self {
            _ if letter.is_empty() => return Ok(RecordMode::After),
            Self::Odq => odq(letter, counter, process)?,
            _ => RecordMode::from_letter(letter)
                .ok_or_else(|| format!("{} is not a record mode: N, X, A, D, R or blank", quoted(letter)))?,
        };
        if process.allows(mode) {
            return Ok(mode);
        }
        let fitting = match mode {
            RecordMode::Additive => DeltaProcess::Additive,
            RecordMode::Delete => DeltaProcess::AfterDelete,
            _ => DeltaProcess::BeforeAfter,
        };
        let letter = mode.letter();
        Err(format!("`delta: {process}` does not allow the record mode `{letter}`; `delta: {fitting}` does"))
    }
}

/// What a deletion is in a source that says only that a row went.
pub fn removal(process: DeltaProcess) -> RecordMode {
    if process == DeltaProcess::BeforeAfter { RecordMode::Reverse } else { RecordMode::Delete }
}

fn odq(change: &str, counter: &str, process: DeltaProcess) -> Result<RecordMode, String> {
    match change.trim() {
        "" => Ok(RecordMode::After),
        "C" | "c" => Ok(RecordMode::New),
        "D" | "d" => Ok(removal(process)),
        "U" | "u" => match if counter.trim().is_empty() { Some(0) } else { whole(counter) } {
            Some(0 | 1) => Ok(RecordMode::After),
            Some(-1) => Ok(RecordMode::Before),
            _ => Err(format!("its ODQ_ENTITYCNTR is {}, and not 1, 0 or -1", quoted(counter))),
        },
        _ => Err(format!("{} is not a change mode: C, U, D or blank", quoted(change))),
    }
}
