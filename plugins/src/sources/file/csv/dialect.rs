//! Finds the separator and the header of a delimited file: those that give the wanted columns.

use engine::convert::Spelling;

use super::split::Splitter;
use crate::sources::{
    file::{
        reading::Reading,
        table::{HEADER_LINES, Header, best_header},
    },
    grid::Grid,
    shape::MAX_COLUMNS,
};

pub struct Dialect {
    pub separator: u8,
    /// Where the rows start.
    pub body: usize,
    /// The header as it is written, since lists repeat it on each page.
    pub heading: Option<String>,
    /// The [`wording`] of each line above the header, which lists repeat as well.
    titles: Vec<String>,
    /// Whether each row stands between two pipes. Such a list has no quoting, and may have subtotals.
    pub is_framed: bool,
}

impl Dialect {
    #[cold]
    pub fn is_title(&self, line: &str) -> bool {
        self.titles.iter().any(|title| title.chars().eq(wording(line)))
    }
}

/// A title without what differs from page to page: its numbers, and the blanks that align them.
fn wording(line: &str) -> impl Iterator<Item = char> {
    line.chars().filter(|letter| !letter.is_ascii_digit() && !letter.is_whitespace())
}

/// `None` if `head` has nothing but empty lines.
pub fn find(head: &str, reading: &Reading<'_>) -> Option<Header<Dialect>> {
    let (def, shape) = (reading.def, reading.pass.shape);
    let has_header = def.header != Some(false);
    // Where several would do, as in a file of one column, the first is taken. Without a header, a
    // comma beside another separator is more likely a decimal mark.
    let comma_last = !has_header || def.decimal.is_some_and(|mark| mark.0 == Spelling::DecimalComma);
    let separators = match def.separator {
        Some(given) => vec![given.0],
        None => (if comma_last { b";\t|," } else { b",;\t|" }).to_vec(),
    };
    let mut lines = line_starts(head).zip(1..).take(HEADER_LINES).filter(|(start, _)| {
        let first = first_line(&head[*start..]);
        let is_hint = *start == 0 && first.len() == 5 && first.starts_with("sep=");
        !(is_hint || is_rule(first) || first.trim().is_empty())
    });
    let candidate = |(start, line): (usize, u64), separator| {
        let mut grid = Grid::new(&head[start..], MAX_COLUMNS + 1);
        let mut above = head[..start].split(['\n', '\r']);
        let first = first_line(grid.text).trim_ascii();
        let is_framed = separator == b'|'
            && first.starts_with('|')
            && first.ends_with('|')
            && if has_header { !first.contains("|\"") } else { above.any(is_rule) };
        let mut splitter = Splitter::new(grid.text, separator, is_framed, line);
        let record = splitter.record(&mut grid).ok()??;
        let (placing, body, heading) = if has_header {
            let names: Vec<_> = grid.open_row().iter().map(|span| grid.text_of(*span).to_owned()).collect();
            // In a file of one column, a value may well be the same as the column's name.
            let heading = (names.len() > 1).then(|| grid.text[record.range].to_owned());
            (shape.by_name(names), start + splitter.at, heading)
        } else {
            (shape.by_position(grid.open_row().len()), start, None)
        };
        Some(Header {
            line,
            placing,
            found: Dialect { separator, body, heading, titles: Vec::new(), is_framed },
        })
    };
    let candidates = |line| separators.iter().filter_map(move |separator| candidate(line, *separator));
    if has_header {
        let mut header = best_header(shape, lines.flat_map(candidates))?;
        let above = line_starts(head).take(header.line as usize - 1).map(|start| first_line(&head[start..]));
        let titles = above.filter(|line| line.contains(char::is_alphabetic));
        header.found.titles = titles.map(|line| wording(line).collect()).collect();
        return Some(header);
    }
    let mut first: Vec<_> = candidates(lines.next()?).collect();
    first.sort_by_key(|header| (std::cmp::Reverse(header.placing.found()), header.placing.names.len() == 1));
    first.into_iter().next()
}

fn first_line(text: &str) -> &str {
    &text[..memchr::memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len())]
}

fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|at| !bytes[*at..].starts_with(b"\r\n"));
    std::iter::once(0).chain(ends.map(|at| at + 1))
}

/// Whether a line is drawn with dashes, as above and below the headings of a list.
pub fn is_rule(line: &str) -> bool {
    line.bytes().all(|byte| b"-=+|,; \t\x0c".contains(&byte))
        && (line.contains("---") || line.contains("==="))
}
