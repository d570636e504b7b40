//! A bar chart of one figure over runs or requests.

use maud::{Markup, html};

use crate::monitor::marks::Mark;

/// Fewer bars than this keep the width that they would have among so many.
const FEWEST: usize = 30;

pub struct Bar {
    pub value: f64,
    /// The value in words.
    pub text: String,
    /// What the bar stands for.
    pub name: String,
    pub when: Markup,
    pub mark: Mark,
    pub href: Option<String>,
}

/// `bars` are oldest first.
pub fn draw(title: &str, bars: &[Bar]) -> Markup {
    let mut sorted: Vec<_> = bars.iter().collect();
    sorted.sort_by(|a, b| a.value.total_cmp(&b.value));
    let (Some(highest), [first, .., last] | [first @ last]) = (sorted.last(), bars) else { return html! {} };
    let (count, top) = (bars.len().max(FEWEST), highest.value.max(f64::MIN_POSITIVE));
    let (pitch, percent) = (100.0 / count as f64, |share: f64| format!("{share:.2}%"));
    html! {
        figure.chart {
            figcaption { b { (title) } span.quiet { "median " (sorted[sorted.len() / 2].text) " · highest " (highest.text) } }
            svg role="img" aria-label={ (title) ", as in the table" } {
                @for (index, bar) in bars.iter().enumerate() {
                    // The top is left free for a glyph.
                    @let (left, height) = (index as f64 * pitch, (bar.value / top * 86.0).max(1.5));
                    a class=(bar.mark.tone) href=[&bar.href] tabindex="-1" {
                        title { (bar.name) ", " (bar.mark.word) ": " (bar.text) }
                        rect x=(percent(left)) y=(percent(100.0 - height)) width=(percent(pitch * 0.8)) height=(percent(height)) {}
                        @if bar.mark.tone != "good" {
                            text.glyph x=(percent(left + pitch * 0.4)) y=(percent(97.0 - height)) { (bar.mark.glyph) }
                        }
                    }
                }
            }
            div.ends.quiet { (first.when) @if bars.len() >= FEWEST { (last.when) } }
        }
    }
}
