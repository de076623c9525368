//! Recognizes the date and time types of `jiff` and `chrono`.
//!
//! To serde they are all just text, so they are told by their names. That needs no feature, and works with any version
//! of either crate. A type that is not recognized is treated as text, which loses nothing.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TimeType {
    /// A moment, such as `2024-05-01T09:15:00Z`.
    Instant,
    /// A moment with the name of its time zone.
    Zoned,
    /// A date and a time of day, in no time zone.
    Civil,
    Date,
    TimeOfDay,
}

impl TimeType {
    /// `name` is from [`std::any::type_name`].
    pub fn named(name: &str) -> Option<Self> {
        let path = name.strip_prefix("jiff::").or_else(|| name.strip_prefix("chrono::"))?;
        let (path, is_generic) = path.split_once('<').map_or((path, false), |(path, _)| (path, true));
        match path.rsplit(':').next()? {
            "Timestamp" => Some(Self::Instant),
            // Only chrono's has a parameter, which is its time zone.
            "DateTime" if is_generic => Some(Self::Instant),
            "ZonedDateTime" | "Zoned" => Some(Self::Zoned),
            "DateTime" | "NaiveDateTime" => Some(Self::Civil),
            "Date" | "NaiveDate" => Some(Self::Date),
            "Time" | "NaiveTime" => Some(Self::TimeOfDay),
            _ => None,
        }
    }
}
