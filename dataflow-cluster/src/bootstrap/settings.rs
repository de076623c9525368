//! The settings that all processes must have in common.

use std::fs::File;
use std::sync::LazyLock;
use std::{env, io};

use dataflow_runtime::network::ClusterConfig;

/// The hash of the running program. Only the same file is sure to hash keys and to encode records alike.
static BUILD: LazyLock<io::Result<String>> = LazyLock::new(|| {
    // On Linux this is the program that runs, even if a deployment has since put another at its path.
    let program = File::open("/proc/self/exe").or_else(|_| File::open(env::current_exe()?))?;
    Ok(blake3::Hasher::new().update_reader(program)?.finalize().to_hex()[..16].to_owned())
});

/// The runtime's settings, after the build and the list of hosts.
pub(super) fn of(config: &ClusterConfig<'_>) -> Result<Vec<(String, String)>, String> {
    let build = BUILD.as_ref().map_err(|error| format!("cannot read this program, to compare builds: {error}"))?;
    let own = [("build".to_owned(), build.clone()), ("--hosts".to_owned(), config.hosts.join(","))];
    Ok(own.into_iter().chain(config.settings.iter().cloned()).collect())
}

/// Describes the first difference, in words that follow the name of the other process.
pub(super) fn difference(own: &[(String, String)], theirs: &[(String, String)]) -> Option<String> {
    own.iter().find_map(|(name, own)| {
        let theirs = theirs.iter().find(|(other, _)| other == name).map_or("", |(_, value)| value);
        (own != theirs).then(|| {
            // For a long text, such as a plan, the first line that differs is enough.
            let (own, theirs) = own.lines().zip(theirs.lines()).find(|(a, b)| a != b).unwrap_or((own, theirs));
            let remedy = if name == "build" { "copy one binary to every host" } else { "start them all alike" };
            format!("has a different {name}: `{}` there and `{}` here; {remedy}", theirs.trim(), own.trim())
        })
    })
}
