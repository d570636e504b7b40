//! Values that must stay out of logs, history and status.

use std::sync::Arc;

/// Hiding shorter values would garble every line and protect nothing.
const SHORTEST: usize = 4;

#[derive(Clone, Default)]
pub struct Secrets(Arc<[String]>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        // Line by line, because logs are masked a line at a time.
        let lines = |value: String| value.lines().map(str::to_owned).collect::<Vec<_>>();
        let mut values: Vec<_> = values.into_iter().flat_map(lines).filter(|v| v.len() >= SHORTEST).collect();
        values.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        values.dedup();
        Self(values.into())
    }

    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}
