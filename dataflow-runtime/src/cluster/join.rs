//! From `--hosts` and `--process` to connections to the other processes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use dataflow_core::error::permanent;
use dataflow_core::{Error, Result};

use crate::config::Config;
use crate::network::{Cluster, ClusterConfig, ProcessInfo};
use crate::plan::{CORES, Description, Member, Plan};

/// Waits for the other processes, if `config` names any.
pub(crate) fn join(
    description: &Arc<Description>,
    config: &Config,
    is_observed: bool,
    is_stopped: &AtomicBool,
) -> Result<Option<(Member, Cluster)>> {
    let member = member(description, config).map_err(Error::permanent)?;
    let Some(member) = member.filter(|member| member.processes > 1) else { return Ok(None) };
    let bootstrap = config
        .bootstrap
        .ok_or_else(|| permanent("--hosts needs a program built with the feature `cluster` of dataflow-dsl"))?;
    if config.clock.is_some() {
        return Err(permanent("a test's clock cannot reach other processes, so run this job without hosts").into());
    }
    let cluster = bootstrap(&ClusterConfig {
        hosts: &config.hosts,
        process: member.process,
        timeout: config.join_timeout,
        settings: settings(description, config),
        info: ProcessInfo { cores: *CORES, is_observed },
        is_stopped,
        owns_terminal: config.owns_terminal,
    })?;
    Ok(Some((member, cluster)))
}

fn member(description: &Description, config: &Config) -> Result<Option<Member>> {
    let processes = config.hosts.len();
    match config.process {
        None if processes == 0 => Ok(None),
        Some(_) if processes == 0 => Err("--process needs --hosts, the address of every process".into()),
        _ if !description.spec.distributed => {
            Err("this job cannot run on several hosts: add `#![distributed]` at its top, or leave out --hosts".into())
        }
        None => Err("--hosts needs --process, this process's place among them, counted from 0".into()),
        Some(process) if process >= processes => {
            let last = processes - 1;
            Err(format!("--process is {process}, but the processes in --hosts are 0 to {last}").into())
        }
        Some(process) => Ok(Some(Member { process, processes })),
    }
}

/// All that decides how records are routed, and how the processes take turns.
fn settings(description: &Arc<Description>, config: &Config) -> Vec<(String, String)> {
    // The default depends on the cores of hosts that are yet to be met, so any number stands for it.
    let plan = Plan::for_cores(description, config, 1);
    let parallelism = config.parallelism.or(description.parallelism);
    let settings = [
        ("job", plan.job_name().to_owned()),
        ("--parallelism", parallelism.map_or("the default".to_owned(), |subtasks| subtasks.to_string())),
        ("plan", plan.to_string()),
        ("stage", description.spec.nodes.iter().map(|node| format!("{} at {}\n", node.word, node.place)).collect()),
        ("choice of checkpoints", if config.checkpoint_dir.is_some() { "on" } else { "off" }.to_owned()),
        ("batch size", config.batch_size.to_string()),
        ("queue size", config.queue_size.to_string()),
    ];
    settings.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
