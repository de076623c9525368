//! How much memory this process may use, and amounts of it as people write them.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use dataflow_runtime::MemoryUse;

/// The default of `--state-memory` where the machine's memory is not known.
const WHERE_UNKNOWN: u64 = 2 << 30;

/// The least of the machine's memory, the limits of this process's control groups, and its `ulimit -m`. It
/// is known only on Linux.
static LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => tightest("/sys/fs/cgroup", group, "memory.max"),
        [_, "memory", group] => tightest("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"),
        _ => None,
    });
    limits.chain(bytes_in("/proc/meminfo", &["MemTotal:"])).chain(resident_set_limit()).min()
});

fn resident_set_limit() -> Option<u64> {
    let limits = fs::read_to_string("/proc/self/limits").ok()?;
    limits.lines().find_map(|line| line.strip_prefix("Max resident set")?.split_whitespace().next()?.parse().ok())
}

/// What the process has that the system cannot take back, and the most that could fit in its memory and in swap.
pub(crate) fn memory_use() -> Option<MemoryUse> {
    static WITH_SWAP: LazyLock<Option<u64>> = LazyLock::new(|| {
        let all = (*LIMIT)?.saturating_add(bytes_in("/proc/meminfo", &["SwapTotal:"])?);
        Some(all.min(resident_set_limit().unwrap_or(u64::MAX)))
    });
    Some(MemoryUse { limit: (*WITH_SWAP)?, used: bytes_in("/proc/self/status", &["RssAnon:", "VmSwap:"])? })
}

/// The lowest limit of a control group and those above it. In a container only the topmost may be visible.
fn tightest(root: &str, group: &str, file: &str) -> Option<u64> {
    let limit_of = |group: &Path| fs::read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
    Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit_of).min()
}

/// The sum of some fields of one of the kernel's files, which counts in KiB.
fn bytes_in(file: &str, fields: &[&str]) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let bytes_of = |field: &&str| {
        let amount = text.lines().find_map(|line| line.strip_prefix(field))?.trim().strip_suffix("kB")?;
        Some(amount.trim().parse::<u64>().ok()? << 10)
    };
    fields.iter().map(bytes_of).sum()
}

/// The rest is left for records under way, for the page cache that makes state on disk quick, and for other programs.
pub(crate) fn default_state_memory() -> u64 {
    LIMIT.map_or(WHERE_UNKNOWN, |limit| limit / 5 * 2)
}

/// Reads an amount such as `2GiB`, `1.5 GB` or `512m`. It must have a unit, since `2` hardly means two bytes.
pub(crate) fn parse_bytes(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: Option<u64> = match unit.trim().to_ascii_lowercase().as_str() {
        "b" => Some(1),
        "kb" => Some(1000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "tb" => Some(1_000_000_000_000),
        "k" | "ki" | "kib" => Some(1 << 10),
        "m" | "mi" | "mib" => Some(1 << 20),
        "g" | "gi" | "gib" => Some(1 << 30),
        "t" | "ti" | "tib" => Some(1 << 40),
        _ => None,
    };
    match (number.trim().parse::<f64>(), unit) {
        (Ok(number), Some(unit)) if number > 0.0 => Ok((number * unit as f64) as u64),
        _ => Err("expected a positive number and a unit, such as `512MiB` or `2GiB`".to_owned()),
    }
}
