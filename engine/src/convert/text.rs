//! Text columns, whose values point into the buffer that they were read from.

use std::mem;

use datafusion::arrow::{
    array::{ByteView, MAX_INLINE_VIEW_LEN, StringViewArray, make_view},
    buffer::{Buffer, NullBuffer},
};

const INLINE: usize = MAX_INLINE_VIEW_LEN as usize;
/// Views address a buffer with 31 bits.
const MAX_BUFFER: usize = i32::MAX as usize;

/// For each length, the bits of a view that hold a short text.
const INLINE_MASKS: [u128; INLINE + 1] = {
    let mut masks = [0; INLINE + 1];
    let mut length = 0;
    while length <= INLINE {
        masks[length] = ((1 << (8 * length)) - 1) << 32;
        length += 1;
    }
    masks
};

#[derive(Default)]
pub(super) struct Texts {
    views: Vec<u128>,
    /// Buffer 0 of the column.
    shared: Buffer,
    /// The later buffers, for texts that lie elsewhere.
    copies: Vec<Vec<u8>>,
    /// Whether a view points into `shared`. If none does, the column need not keep it alive.
    points_into_shared: bool,
}

impl Texts {
    /// Takes effect only between two batches, while no view points into the last buffer.
    pub(super) fn share(&mut self, buffer: &Buffer) {
        if !self.points_into_shared && buffer.len() <= MAX_BUFFER {
            self.shared = buffer.clone();
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.views.len()
    }

    pub(super) fn reserve(&mut self, rows: usize) {
        self.views.reserve(rows);
    }

    #[inline(always)]
    pub(super) fn push(&mut self, text: &str) {
        let shared = self.shared.as_slice();
        let offset = text.as_ptr().addr().wrapping_sub(shared.as_ptr().addr());
        // One wide read serves every length, where copying by length would branch on it.
        let window =
            shared.get(offset..).filter(|rest| text.len() <= rest.len()).and_then(<[u8]>::first_chunk);
        let view = match window.map(|bytes| u128::from_le_bytes(*bytes)) {
            Some(bytes) if text.len() <= INLINE => {
                (bytes << 32) & INLINE_MASKS[text.len()] | text.len() as u128
            }
            Some(bytes) => {
                self.points_into_shared = true;
                let (length, prefix, offset) = (text.len() as u32, bytes as u32, offset as u32);
                ByteView { length, prefix, buffer_index: 0, offset }.as_u128()
            }
            None => self.copy(text),
        };
        self.views.push(view);
    }

    fn copy(&mut self, text: &str) -> u128 {
        if text.len() <= INLINE {
            return make_view(text.as_bytes(), 0, 0);
        }
        assert!(text.len() <= MAX_BUFFER, "sources limit the size of a cell");
        if self.copies.last().is_none_or(|last| last.len() + text.len() > MAX_BUFFER) {
            self.copies.push(Vec::new());
        }
        let index = self.copies.len();
        let buffer = &mut self.copies[index - 1];
        let view = make_view(text.as_bytes(), index as u32, buffer.len() as u32);
        buffer.extend_from_slice(text.as_bytes());
        view
    }

    #[allow(unsafe_code)]
    pub(super) fn finish(&mut self, nulls: Option<NullBuffer>) -> StringViewArray {
        // Arrow's kernels have quicker ways for a column with no buffers.
        let shared = match mem::take(&mut self.points_into_shared) {
            true => Some(self.shared.clone()),
            false => (!self.copies.is_empty()).then(Buffer::default),
        };
        let buffers: Vec<_> = shared.into_iter().chain(self.copies.drain(..).map(Buffer::from_vec)).collect();
        let views = mem::take(&mut self.views);
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == views.len()));
        if cfg!(debug_assertions) {
            return StringViewArray::new(views.into(), buffers, nulls);
        }
        // SAFETY: `push` makes every view from a `&str`, whose bytes are either in the view or at the
        // place that it names in `buffers`. The checked constructor, which tests use, would validate
        // each text's UTF-8 a second time.
        unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) }
    }
}
