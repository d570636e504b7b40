//! States as the monitor shows them. Each has a shape and a word besides its colour.

use chains::{RunStatus, SlotFate, StepStatus};
use maud::{Markup, Render, html};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    /// The class that colours it.
    pub tone: &'static str,
    pub glyph: char,
    pub word: &'static str,
}

impl Mark {
    pub const LATE: Self = Self::warning("late");
    pub const PAUSED: Self = Self { tone: "warn", glyph: '‖', word: "paused" };
    pub const INVALID: Self = Self::bad("invalid");
    pub const UNDONE: Self = Self { tone: "warn", glyph: '↶', word: "undone" };

    pub const fn good(word: &'static str) -> Self {
        Self { tone: "good", glyph: '✓', word }
    }

    pub const fn bad(word: &'static str) -> Self {
        Self { tone: "bad", glyph: '✕', word }
    }

    pub const fn warning(word: &'static str) -> Self {
        Self { tone: "warn", glyph: '!', word }
    }

    pub const fn busy(word: &'static str) -> Self {
        Self { tone: "busy", glyph: '►', word }
    }

    pub const fn idle(glyph: char, word: &'static str) -> Self {
        Self { tone: "idle", glyph, word }
    }

    /// A small link that has room only for the glyph. The keyboard passes it by, as a table has it too.
    pub fn square(self, name: &str, href: &str, is_current: bool) -> Markup {
        html! {
            a class={ "square " (self.tone) } href=(href) tabindex="-1" title={ (name) ": " (self.word) }
                aria-current=[is_current.then_some("true")] { (self.glyph) }
        }
    }

    pub fn is_bad(self) -> bool {
        self.tone == "bad"
    }
}

impl Render for Mark {
    fn render(&self) -> Markup {
        html! { span class={ "mark " (self.tone) } { i aria-hidden="true" { (self.glyph) } (self.word) } }
    }
}

impl From<StepStatus> for Mark {
    fn from(status: StepStatus) -> Self {
        let word = status.word();
        match status {
            StepStatus::Waiting => Self::idle('○', word),
            StepStatus::Running => Self::busy(word),
            StepStatus::Success => Self::good(word),
            StepStatus::Failed => Self::bad(word),
            StepStatus::Skipped => Self::idle('»', word),
            StepStatus::Blocked => Self::idle('⊘', word),
            StepStatus::Cancelled => Self { glyph: '■', ..Self::warning(word) },
        }
    }
}

impl From<RunStatus> for Mark {
    fn from(status: RunStatus) -> Self {
        let like = match status {
            RunStatus::Queued => StepStatus::Waiting,
            RunStatus::Running => StepStatus::Running,
            RunStatus::Success => StepStatus::Success,
            RunStatus::Failed => StepStatus::Failed,
            RunStatus::Cancelled => StepStatus::Cancelled,
        };
        Self { word: status.word(), ..like.into() }
    }
}

impl From<SlotFate> for Mark {
    fn from(fate: SlotFate) -> Self {
        match fate {
            SlotFate::Missed => Self::warning(fate.word()),
            SlotFate::Skipped => StepStatus::Skipped.into(),
        }
    }
}

impl From<engine::Status> for Mark {
    fn from(status: engine::Status) -> Self {
        match status {
            engine::Status::Green => Self::good(status.word()),
            engine::Status::Red => Self::bad(status.word()),
            engine::Status::Replaced => Self::idle('»', status.word()),
            engine::Status::Deleted => Self::idle('⊘', status.word()),
        }
    }
}
