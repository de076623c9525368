//! Windows and joins.

/// The result of a time window, which covers `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Windowed<K, V> {
    /// The key, or `()` under `window_all`.
    pub key: K,
    /// The window's first millisecond.
    pub start: i64,
    /// The millisecond after its last.
    pub end: i64,
    /// What the aggregate gave.
    pub value: V,
}
