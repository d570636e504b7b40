//! How a whole column settles the spellings that one cell cannot show.

use super::{
    flaw::{Flaw, quoted},
    spelling::{PAIRS, Spelling},
};

/// In a column with both spellings, doubtful cells follow the common one only if it is this many
/// times as common, so that the others are plainly slips.
const CLEAR_MAJORITY: u64 = 20;

/// How a column is read: an answer to each question, either assumed or fixed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Spellings {
    answers: [Spelling; 4],
    fixed: [bool; 4],
}

impl Default for Spellings {
    fn default() -> Self {
        Self { answers: PAIRS.map(|[first, _]| first), fixed: [false; 4] }
    }
}

impl Spellings {
    /// From now on, a cell in the rival spelling is a bad one.
    pub fn fix(&mut self, spelling: Spelling) {
        self.answers[spelling.question()] = spelling;
        self.fixed[spelling.question()] = true;
    }

    pub fn fixed(self) -> impl Iterator<Item = Spelling> {
        self.answers.into_iter().filter(move |answer| self.fixed[answer.question()])
    }
}

/// How often a kind of cell was met, and the first one.
#[derive(Debug, Clone, Default)]
struct Sightings {
    count: u64,
    line: u64,
    text: String,
}

impl Sightings {
    #[inline]
    fn add(&mut self, line: u64, text: &str) {
        if self.count == 0 {
            self.begin(line, text);
        }
        self.count += 1;
    }

    #[cold]
    fn begin(&mut self, line: u64, text: &str) {
        (self.line, self.text) = (line, quoted(text));
    }

    fn merge(&mut self, other: Self) {
        let count = self.count + other.count;
        if other.count > 0 && (self.count == 0 || other.line < self.line) {
            *self = other;
        }
        self.count = count;
    }
}

/// What the cells of one column have shown of its spelling.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    spellings: Spellings,
    /// Cells with one reading, by the spelling that they prove.
    proofs: [Sightings; 8],
    /// Cells with two readings, by the spelling that they seem to have.
    doubts: [Sightings; 8],
    /// A doubtful cell was unreadable as assumed. Whether it is a bad one depends on the verdict.
    misfit: bool,
    /// The line of the cell at hand.
    pub(super) line: u64,
    /// Whether the cell at hand was read on an assumption.
    pub(super) assuming: bool,
}

impl Evidence {
    pub fn new(spellings: Spellings) -> Self {
        Self { spellings, ..Self::default() }
    }

    /// Notes a cell that can only be read with `spelling`.
    #[inline]
    pub(super) fn prove(&mut self, spelling: Spelling, text: &str) -> Result<(), Flaw> {
        let question = spelling.question();
        if self.spellings.fixed[question] && self.spellings.answers[question] != spelling {
            return Err(Flaw::Spelled(spelling));
        }
        self.proofs[spelling as usize].add(self.line, text);
        Ok(())
    }

    /// Notes a cell that can be read with `seeming` or its rival, and says which to take.
    #[inline]
    pub(super) fn doubt(&mut self, seeming: Spelling, text: &str) -> Spelling {
        self.assuming = !self.spellings.fixed[seeming.question()];
        self.doubts[seeming as usize].add(self.line, text);
        self.spellings.answers[seeming.question()]
    }

    /// Whether the cell at hand may have failed only by a wrong assumption. If so, the verdict will
    /// ask for another reading.
    pub(super) fn excuse(&mut self) -> bool {
        self.misfit |= self.assuming;
        self.assuming
    }

    /// Adds the evidence from other rows of the same column.
    pub fn merge(&mut self, other: Self) {
        let own = self.proofs.iter_mut().chain(&mut self.doubts);
        own.zip(other.proofs.into_iter().chain(other.doubts)).for_each(|(own, other)| own.merge(other));
        self.misfit |= other.misfit;
    }

    /// The best assumptions for reading on, after a sample of the rows.
    pub fn leaning(&self) -> Spellings {
        let mut spellings = self.spellings;
        for pair in PAIRS {
            let seeming = pair.into_iter().max_by_key(|side| self.doubts[*side as usize].count);
            let likely = self.proven(pair).or(seeming.filter(|side| self.doubts[*side as usize].count > 0));
            if let Some(likely) = likely.filter(|side| !spellings.fixed[side.question()]) {
                spellings.answers[likely.question()] = likely;
            }
        }
        spellings
    }

    /// The side with more proofs or, in a tie, the earlier one. One `X` outweighs any number of words.
    fn proven(&self, pair: [Spelling; 2]) -> Option<Spelling> {
        let weight = |side: &Spelling| {
            let proofs = &self.proofs[*side as usize];
            (*side == Spelling::Flags, proofs.count, std::cmp::Reverse(proofs.line))
        };
        pair.into_iter().filter(|side| self.proofs[*side as usize].count > 0).max_by_key(weight)
    }
}

#[derive(Debug)]
pub struct Verdict {
    /// For each column, with every spelling fixed that had a bearing on it.
    pub spellings: Vec<Spellings>,
    /// Whether the rows must be read again with those.
    pub read_again: bool,
}

/// A column that does not settle its spelling.
#[derive(Debug)]
pub struct Ambiguity {
    pub column: usize,
    pub line: u64,
    pub reason: String,
    pub help: &'static str,
}

/// Settles the columns of one file. A column is settled by its own cells; else by the other columns,
/// if they agree; else by `presumed`, the spellings that this kind of file has when it seems to.
pub fn settle(columns: &[Evidence], presumed: &[Spelling]) -> Result<Verdict, Ambiguity> {
    let mut verdict =
        Verdict { spellings: columns.iter().map(|column| column.spellings).collect(), read_again: false };
    for pair in PAIRS {
        let shown = |side: &Spelling| columns.iter().any(|column| column.proven(pair) == Some(*side));
        let agreed = pair.into_iter().find(|side| shown(side) && !shown(&side.rival()));
        let question = pair[0].question();
        for (index, column) in columns.iter().enumerate().filter(|(_, c)| !c.spellings.fixed[question]) {
            let ambiguity = |line, reason| Ambiguity { column: index, line, reason, help: pair[0].option() };
            let doubted = pair.into_iter().filter(|side| column.doubts[*side as usize].count > 0);
            let seeming = doubted.max_by_key(|side| !presumed.contains(side));
            let answer = match (column.proven(pair), seeming) {
                (Some(proven), _) => proven,
                (None, None) => continue,
                (None, Some(seeming)) => {
                    agreed.or(presumed.contains(&seeming).then_some(seeming)).ok_or_else(|| {
                        let Sightings { line, text, .. } = &column.doubts[seeming as usize];
                        let [one, other] = pair;
                        let reason = format!("{text} can be read with {one} or with {other}");
                        ambiguity(*line, reason + ", and no other value shows which")
                    })?
                }
            };
            let [common, rare] = [answer, answer.rival()].map(|side| &column.proofs[side as usize]);
            let mixed = rare.count > 0 && answer != Spelling::Flags;
            if mixed && seeming.is_some() && rare.count * CLEAR_MAJORITY > common.count {
                let (odd, usual) = (answer.rival(), format!("{} in line {}", common.text, common.line));
                return Err(ambiguity(
                    rare.line,
                    format!("{} has {odd}, but {usual} has {answer}", rare.text),
                ));
            }
            let misread = seeming.is_some() && answer != column.spellings.answers[question];
            verdict.read_again |= mixed || misread || column.misfit;
            verdict.spellings[index].fix(answer);
        }
    }
    Ok(verdict)
}
