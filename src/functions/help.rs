//! What `tt.help()` and the reference page say about a function or macro.

#[derive(Clone, Debug, Default)]
pub struct Help {
    pub topic: String,
    pub name: String,
    pub signature: String,
    pub description: String,
    pub example: String,
    /// Each column's name, with its type where that is declared, and its meaning.
    pub columns: Vec<(String, String)>,
}

/// Joins the lines of a comment into one.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
