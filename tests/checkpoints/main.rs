//! Checkpoints, within one process: what is saved, what is refused, and what a damaged folder does.

#[path = "../common/mod.rs"]
mod common;
#[cfg(unix)]
#[path = "../common/processes.rs"]
mod processes;
#[cfg(unix)]
#[path = "../common/program.rs"]
mod program;

mod by_entry;
mod changes;
#[cfg(unix)]
mod command_line;
mod connectors;
mod disk;
mod draining;
mod events;
mod exact;
mod extensions;
mod flushing;
mod folder;
mod formats;
mod iterators;
mod joins;
mod looking;
mod loops;
mod ordeal;
mod patterns;
mod released;
mod released_operators;
mod savepoints;
mod settings;
mod spilling;
mod steps;
mod summaries;
mod time;
mod transactional;
mod two_phases;
mod unkeyed;
mod upgrades;
mod values;
