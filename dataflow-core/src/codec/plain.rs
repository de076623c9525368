//! Telling the types whose code is known from those that a user or another library wrote.

/// The standard library's types that come back exactly as they were saved. A `Weak`, for one, does not.
const STANDARD: [&str; 15] = [
    "Arc", "BTreeMap", "BTreeSet", "Box", "Duration", "HashMap", "HashSet", "IpAddr", "Ipv4Addr", "Ipv6Addr", "Option",
    "Result", "String", "Vec", "VecDeque",
];

/// Whether `T` is made only of primitives, the usual standard types and the engine's own. It then reads back what it
/// writes, and no edit of the program can change its `Hash`. A name that is not understood counts as another type's.
pub fn is_plain<T>() -> bool {
    let words = std::any::type_name::<T>().split(|letter| "<>()[],;& ".contains(letter));
    words.filter_map(|word| word.split_once("::")).all(|(library, path)| match library {
        "dataflow_core" | "dataflow_operators" | "dataflow_state" => true,
        "core" | "alloc" | "std" => path.rsplit("::").next().is_some_and(|name| STANDARD.contains(&name)),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::Exact;

    #[test]
    fn one_unknown_part_is_enough() {
        assert!(is_plain::<(u64, Exact<Vec<(Option<String>, [f32; 3])>>)>());
        assert!(!is_plain::<(u64, Exact<Vec<(Option<serde::de::IgnoredAny>, [f32; 3])>>)>());
        assert!(!is_plain::<Vec<std::sync::Weak<u8>>>());
    }
}
