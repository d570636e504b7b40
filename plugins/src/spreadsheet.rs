//! Text on its way into a spreadsheet.

/// Whether a spreadsheet would run the text as a formula. It takes a leading apostrophe as "text".
pub fn looks_active(text: &str) -> bool {
    let text = text.trim_start_matches(['\'', ' ']);
    text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err()
}
