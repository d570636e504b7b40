//! The messages of PostgreSQL's `pgoutput` plugin, in version 1 of its protocol.

use super::position::Lsn;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    /// A long value that an update has left as it was, and that the log leaves out.
    Unchanged,
    Text(&'a [u8]),
}

pub type Tuple<'a> = Vec<Value<'a>>;

pub enum Message<'a> {
    Begin {
        commit: Lsn,
        xid: u32,
    },
    /// The columns of the tuples that follow, each with whether old rows have it.
    Relation(Vec<(&'a [u8], bool)>),
    /// An insert has no old row, and a deletion no new one. An update has an old row if its key has
    /// changed, or if the table logs whole old rows.
    Change {
        is_update: bool,
        old: Option<Tuple<'a>>,
        new: Option<Tuple<'a>>,
    },
    Truncate(Vec<u32>),
    Other,
}

impl<'a> Message<'a> {
    /// `None` if it is garbled.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut input = Input(bytes);
        Some(match input.take::<1>()? {
            [b'B'] => {
                let (commit, _time) = (u64::from_be_bytes(input.take()?), input.take::<8>()?);
                Self::Begin { commit: Lsn(commit), xid: input.number()? }
            }
            [b'R'] => {
                let _table = (input.number()?, input.name()?, input.name()?, input.take::<1>()?);
                let count = u16::from_be_bytes(input.take()?);
                let column = |_| {
                    let ([flags], name, _type) = (input.take()?, input.name()?, input.take::<8>()?);
                    Some((name, flags & 1 == 1))
                };
                Self::Relation((0..count).map(column).collect::<Option<_>>()?)
            }
            [action @ (b'I' | b'U' | b'D')] => {
                let (_table, mut old, mut new) = (input.number()?, None, None);
                while let Some([kind]) = input.take() {
                    *(if kind == b'N' { &mut new } else { &mut old }) = Some(input.tuple()?);
                }
                Self::Change { is_update: action == b'U', old, new }
            }
            [b'T'] => {
                let (count, _options) = (input.number()?, input.take::<1>()?);
                Self::Truncate((0..count).map(|_| input.number()).collect::<Option<_>>()?)
            }
            _ => Self::Other,
        })
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn number(&mut self) -> Option<u32> {
        self.take().map(u32::from_be_bytes)
    }

    fn name(&mut self) -> Option<&'a [u8]> {
        self.0.split_off(..=memchr::memchr(0, self.0)?)?.strip_suffix(b"\0")
    }

    fn tuple(&mut self) -> Option<Tuple<'a>> {
        let count = u16::from_be_bytes(self.take()?);
        let value = |_| match self.take()? {
            [b'n'] => Some(Value::Null),
            [b'u'] => Some(Value::Unchanged),
            [b't'] => {
                let length = self.number()? as usize;
                self.0.split_off(..length).map(Value::Text)
            }
            _ => None,
        };
        (0..count).map(value).collect()
    }
}
