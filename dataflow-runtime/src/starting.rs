//! What a run starts from: the newest checkpoint in its folder, the savepoint that `--from` names, or nothing.
//!
//! A run that starts from a savepoint is a new job, with an id of its own, and *inherits* the savepoint:
//!
//! 1. State and positions are loaded as in any resume. Each sink is told that its values are another job's.
//! 2. The sinks commit the savepoint under the earlier job's id, so a sink which has seen that commit skips it.
//! 3. The job takes a checkpoint before any record flows. Its number follows the savepoint's, and its manifest notes
//!    the savepoint as the job's [`Origin`], as all later ones do. So a restart with the same `--from` simply resumes.

use std::path::Path;

use dataflow_core::random::random_id;
use dataflow_core::sync::lock;
use dataflow_core::{Error, Result};
use dataflow_state::snapshot::{Folder, Manifest, Origin, read_origin, read_savepoint};

use crate::config::Config;
use crate::job::JobState;
use crate::plan::Role;
use crate::restored::Restored;

/// What a sink that says nothing of itself is taken to repeat.
const REPEATS: &str =
    "gets the records that follow the savepoint, and so repeats any that the earlier job went on to write";

/// Refuses a run that must resume and cannot. This comes before the folder is made, as its path may be a slip.
pub(crate) fn check_must_resume(config: &Config, folder: &Path) -> Result<()> {
    if config.must_resume && config.from.is_none() && Folder::unlocked(folder)?.is_unused()? {
        let reason = format!("there is no checkpoint in `{}`, and `--must-resume` was given", folder.display());
        return Err(Error::from(reason).permanent());
    }
    Ok(())
}

/// Reads what the job starts from, and says whether an earlier run finished the job.
pub(crate) fn find(job: &JobState, folder: Option<&Folder>) -> Result<(Restored, bool)> {
    read(job, folder).map_err(Error::refused)
}

fn read(job: &JobState, folder: Option<&Folder>) -> Result<(Restored, bool)> {
    let JobState { plan, config, .. } = job;
    match (folder.map(Folder::read).transpose()?.flatten().zip(folder), &config.from) {
        (Some((newest, folder)), from) => {
            if let Some(from) = from.as_deref().filter(|from| !began_from(&newest.manifest, from)) {
                return Err(not_empty(folder.path(), from));
            }
            let restored = Restored::claim(newest.manifest, plan, config, folder.path())?;
            if let Some(gone) = restored.dropped.first().filter(|_| newest.is_final) {
                return Err(finished_as_another(folder.path(), gone));
            }
            Ok((restored, newest.is_final))
        }
        (None, Some(from)) => Ok((inherit(job, from)?, false)),
        (None, None) => Ok((Restored::empty(plan), false)),
    }
}

/// Reads the savepoint that process 0 starts from.
pub(crate) fn inherit_with_first_process(job: &JobState, origin: &Origin) -> Result<Restored> {
    let path = job.config.from.as_deref().unwrap_or(origin.path.as_ref());
    if !read_origin(path).is_some_and(|own| own.is_same(origin)) {
        let (path, Origin { job_id, number, .. }) = (path.display(), origin);
        let trouble =
            format!("process 0 starts from checkpoint {number} of job {job_id}, which is not at `{path}` here");
        return Err(format!("{trouble}; give every process the same savepoint").into());
    }
    inherit(job, path)
}

/// Reads a savepoint as the start of a new job.
fn inherit(job: &JobState, path: &Path) -> Result<Restored> {
    let saved = read_savepoint(path)?;
    let origin = Origin::of(&saved, path);
    // A new job may have a new name.
    let manifest = Manifest { job_id: random_id(), job_name: None, origin: Some(origin), ..saved };
    let mut restored = Restored::claim(manifest, &job.plan, &job.config, path)?;
    (restored.is_inherited, restored.is_superseded) = (true, true);
    Ok(restored)
}

/// Whether the job that wrote `manifest` began from the savepoint at `from`, which may have been deleted since.
fn began_from(manifest: &Manifest, from: &Path) -> bool {
    manifest.origin.as_ref().is_some_and(|origin| match read_origin(from) {
        Some(named) => named.is_same(origin),
        None => origin.path == from.display().to_string(),
    })
}

fn not_empty(folder: &Path, from: &Path) -> Error {
    format!(
        "`--from` starts a new job, but `{}` has the checkpoints of a job that did not begin from `{}`; give \
         `--checkpoint-dir` an empty folder, or leave out `--from` to resume that job",
        folder.display(),
        from.display()
    )
    .into()
}

/// A job with other operators has not done this job's work, so this job must not end as if it had finished.
fn finished_as_another(folder: &Path, gone: &str) -> Error {
    format!(
        "the job in `{}` has finished, and it had `{gone}`, which this job lacks; to run this job, give it an empty \
         folder",
        folder.display()
    )
    .into()
}

/// Says what the job starts from, and what state it drops.
pub(crate) fn describe(job: &JobState, restored: &Restored) -> String {
    let dropped = restored.dropped.iter().map(|name| format!("\n  the state of `{name}` is dropped"));
    describe_start(job, restored) + &dropped.collect::<String>()
}

/// For a savepoint, a further line for each sink says what that will repeat.
fn describe_start(job: &JobState, restored: &Restored) -> String {
    let folder = job.config.checkpoint_dir.as_deref().unwrap_or(Path::new("")).display();
    let (number, is_trial) = (restored.number, job.config.is_trial);
    let Some(origin) = restored.origin.as_ref().filter(|_| restored.is_inherited) else {
        let verb = if is_trial { "the job would resume" } else { "resuming" };
        return match (number, &job.config.from) {
            (0, _) => format!("starting from the beginning, as there is no checkpoint in `{folder}`"),
            (_, None) => format!("{verb} from checkpoint {number} in `{folder}`"),
            (_, Some(_)) => format!("{verb} from checkpoint {number} in `{folder}`, which came after the `--from`"),
        };
    };
    let verb = if is_trial { "a new job would start" } else { "starting a new job" };
    let mut text = format!("{verb} from `{}`, which is checkpoint {number} of job {}", origin.path, origin.job_id);
    let repeats = lock(&job.checkpoints.repeats);
    for (node, spec) in job.plan.spec().nodes.iter().enumerate().filter(|(_, spec)| spec.role == Role::Sink) {
        let (name, repeats) = (job.plan.name(node), repeats.get(&node).map_or(REPEATS, String::as_str));
        text += &format!("\n  `{name}` at {} {repeats}", spec.place);
    }
    text
}
