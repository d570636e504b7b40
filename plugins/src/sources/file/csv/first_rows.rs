//! The start of a delimited file whose columns are not known yet.

use engine::Result;

use super::{dialect::is_rule, split::Splitter};
use crate::sources::{
    file::{blocks::Blocks, reading::Reading, table::HEADER_LINES},
    grid::Grid,
    shape::MAX_COLUMNS,
};

/// The cells of the first rows, cut by the separator that gives the most rows of one width.
pub fn first_rows(reading: &Reading<'_>) -> Result<(Vec<Vec<String>>, u8)> {
    let blocks = Blocks::open(reading)?;
    blocks.check_head()?;
    let regularity = |(rows, _): &(Vec<Vec<String>>, u8)| {
        let alike = |width| rows.iter().filter(|row| row.len() == width).count();
        rows.iter().map(Vec::len).filter(|&width| width > 1).map(|width| (alike(width), width)).max()
    };
    // Of equals the last wins. A comma beside another separator is more likely a decimal mark.
    let cuts = b",|\t;".map(|separator| (rows(blocks.head(), separator), separator));
    let plain = cuts[0].clone();
    Ok(cuts.into_iter().filter(|cut| regularity(cut).is_some()).max_by_key(regularity).unwrap_or(plain))
}

fn rows(head: &str, separator: u8) -> Vec<Vec<String>> {
    let (mut grid, mut splitter) =
        (Grid::new(head, MAX_COLUMNS + 1), Splitter::new(head, separator, false, 1));
    let mut rows = Vec::new();
    while rows.len() < 2 * HEADER_LINES
        && let Ok(Some(record)) = splitter.record(&mut grid)
    {
        let text = &head[record.range];
        if !(is_rule(text) || record.line == 1 && text.starts_with("sep=")) {
            rows.push(grid.open_row().iter().map(|span| grid.text_of(*span).to_owned()).collect());
        }
        grid.drop_row();
    }
    rows
}
