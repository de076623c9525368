//! A job's checkpoints in a bucket, where nothing can be renamed or locked.
//!
//! One object, `latest`, says which run owns the folder and which checkpoints count. It is only ever written on the
//! condition that it is still as its writer last saw it. No other object is ever changed.
//!
//! 1. Process 0 takes the folder over by writing its run's id to `latest`. Every later write of an earlier run fails, so
//!    that run publishes no checkpoint, and its sinks commit nothing new.
//! 2. Each process writes its state to `checkpoint-N.RUN/state-P`, and the runs of large tables to `runs/`, unless the
//!    checkpoint before has them.
//! 3. Process 0 adds the manifest, and then the checkpoint to `latest`. From now on it counts.
//! 4. To prune, process 0 lists the folder, drops old checkpoints from `latest`, and deletes what it listed and no
//!    remaining checkpoint needs. The write proves that no later run had begun at the listing, so nothing of one is lost.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Location, Upload};
use dataflow_core::error::permanent;
use dataflow_core::sync::lock;
use serde::{Deserialize, Serialize};

use super::folder::Newest;
use super::local::{LATEST, MANIFEST, PREFIX, cannot, state_name, write_parts};
use super::manifest::{Manifest, SubtaskState};
use super::transfer::{RUNS, read_remote};

/// How often a run tries to take over from one that keeps publishing.
const TAKEOVERS: usize = 20;

/// The contents of `latest`. It is part of the checkpoint format.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Latest {
    owner: String,
    /// The oldest first.
    checkpoints: Vec<Published>,
    finished: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Published {
    number: u64,
    /// Its folder.
    name: String,
    runs: BTreeSet<String>,
}

pub(super) struct BucketFolder {
    url: Location,
    path: PathBuf,
    run_id: String,
    /// In process 0, what it last wrote to `latest`, and the condition for the next write.
    owned: Option<Mutex<(Latest, Condition)>>,
    /// The checkpoint that this process has read, if any.
    resumed: Mutex<Option<Published>>,
    /// Runs that the newest checkpoint has, and so need not be sent again.
    stored_runs: Mutex<BTreeSet<String>>,
}

impl BucketFolder {
    pub fn shared(url: Location, run_id: String) -> Self {
        Self { path: url.path(), url, run_id, owned: None, resumed: Mutex::default(), stored_runs: Mutex::default() }
    }

    pub fn take_over(url: Location, run_id: String) -> Result<Self, Cause> {
        let (folder, object) = (Self::shared(url.clone(), run_id), url.join(LATEST));
        for _ in 0..TAKEOVERS {
            let (mut latest, condition) = folder.read_latest()?;
            if matches!(condition, Condition::Absent) {
                folder.check_new()?;
            }
            latest.owner.clone_from(&folder.run_id);
            let text = serde_json::to_string_pretty(&latest)?;
            let version = match object.put(format!("{text}\n").into(), &condition) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                put => put.map_err(cannot("write", &object.path()))?,
            };
            // Some stores ignore conditions. This one no longer holds, and the text differs only by its line end.
            if object.put(text.into(), &condition).is_ok() {
                let trouble = "its store ignores conditional writes, so two runs could both publish";
                return Err(permanent(format!("cannot keep checkpoints in `{url}`: {trouble}")));
            }
            return Ok(Self { owned: Some(Mutex::new((latest, Condition::Is(version)))), ..folder });
        }
        Err(format!("another job is using the checkpoint folder `{url}`").into())
    }

    /// Refuses a folder without `latest` in which a job would start afresh, though its user most likely means to resume.
    fn check_new(&self) -> Result<(), Cause> {
        let (url, listed) = (&self.url, self.url.list().map_err(cannot("read", &self.path))?);
        let refusal = if listed.iter().any(|(name, _)| name == MANIFEST) {
            format!("`{url}` is a single checkpoint; start a new job from it with `--from`")
        } else if listed.iter().any(|(name, _)| name.starts_with(PREFIX)) {
            let remedy = "put that back, or start a new job from one of them with `--from` and another folder";
            format!("`{url}` has checkpoints, but no `{LATEST}` to say which of them count; {remedy}")
        } else {
            return Ok(());
        };
        Err(permanent(refusal))
    }

    fn read_latest(&self) -> Result<(Latest, Condition), Cause> {
        if let Some(owned) = &self.owned {
            return Ok(lock(owned).clone());
        }
        let object = self.url.join(LATEST);
        let Some((bytes, version)) = object.get().map_err(cannot("read", &object.path()))? else {
            return Ok((Latest::default(), Condition::Absent));
        };
        let latest =
            serde_json::from_slice(&bytes).map_err(|error| permanent(format!("`{object}` is damaged: {error}")))?;
        Ok((latest, Condition::Is(version)))
    }

    /// Changes `latest`, unless a later run has.
    fn update(&self, change: impl FnOnce(&mut Latest)) -> Result<Latest, Cause> {
        let (object, owned) = (self.url.join(LATEST), self.owned.as_ref().ok_or("only process 0 may publish")?);
        let (latest, condition) = &mut *lock(owned);
        change(latest);
        match object.put(format!("{}\n", serde_json::to_string_pretty(latest)?).into(), condition) {
            Ok(version) => *condition = Condition::Is(version),
            // A restart would take the folder back, and the two runs would go on replacing each other.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(self.replaced()),
            Err(error) => return Err(cannot("write", &object.path())(error)),
        }
        Ok(latest.clone())
    }

    fn replaced(&self) -> Cause {
        permanent(format!("a later run has taken over the checkpoint folder `{}`", self.url))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn name(&self, number: u64) -> String {
        match &*lock(&self.resumed) {
            Some(resumed) if resumed.number == number => resumed.name.clone(),
            _ => format!("{PREFIX}{number}.{}", self.run_id),
        }
    }

    pub fn published(&self, number: u64) -> PathBuf {
        self.url.join(&self.name(number)).path()
    }

    pub fn is_unused(&self) -> Result<bool, Cause> {
        Ok(self.newest_path()?.is_none())
    }

    pub fn newest_path(&self) -> Result<Option<PathBuf>, Cause> {
        Ok(self.read_latest()?.0.checkpoints.last().map(|newest| self.url.join(&newest.name).path()))
    }

    pub fn read(&self) -> Result<Option<Newest>, Cause> {
        loop {
            let Latest { mut checkpoints, finished, .. } = self.read_latest()?.0;
            let Some(newest) = checkpoints.pop() else { return Ok(None) };
            let checkpoint = self.url.join(&newest.name);
            match read_remote(&checkpoint) {
                // A job that is running may prune the checkpoint while it is being read.
                Err(_) if self.newest_path()? != Some(checkpoint.path()) => {}
                Err(cause) => return Err(cause),
                Ok(manifest) => {
                    lock(&self.stored_runs).clone_from(&newest.runs);
                    *lock(&self.resumed) = Some(newest);
                    return Ok(Some(Newest { manifest, is_final: finished }));
                }
            }
        }
    }

    pub fn read_shared(&self, number: u64) -> Result<Manifest, Cause> {
        let manifest = self.read()?.map(|newest| newest.manifest).filter(|manifest| manifest.number == number);
        manifest.ok_or_else(|| self.not_shared())
    }

    pub fn check_shared(&self, number: u64, process: usize) -> Result<(), Cause> {
        let state = self.url.join(&self.name(number)).join(&state_name(process));
        match state.head().map_err(cannot("read", &state.path()))? {
            Some(_) => Ok(()),
            // A later run may have pruned it, and the update then says so.
            None => Err(self.update(|_| ()).map_or_else(|cause| cause, |_| self.not_shared())),
        }
    }

    fn not_shared(&self) -> Cause {
        format!("another process has other checkpoints than `{}`; give all the same `--checkpoint-dir`", self.url)
            .into()
    }

    pub fn write_state(&self, number: u64, process: usize, states: &mut [SubtaskState]) -> Result<(), Cause> {
        let send = |object: Location, write: &mut dyn FnMut(&mut Upload) -> io::Result<()>| {
            let mut upload = Upload::new(object.clone());
            write(&mut upload).and_then(|()| upload.finish(&Condition::None)).map_err(cannot("write", &object.path()))
        };
        let state = self.url.join(&self.name(number)).join(&state_name(process));
        send(state, &mut |upload| write_parts(upload, process, states))?;

        let (stored, mut runs) = (&mut *lock(&self.stored_runs), BTreeSet::new());
        let tables = states.iter_mut().flat_map(|state| &mut state.parts).flat_map(|part| &mut part.tables);
        for run in tables.flat_map(|table| table.take_runs()) {
            if runs.insert(run.name()) && !stored.contains(&run.name()) {
                send(self.url.join(RUNS).join(&run.name()), &mut |upload| run.copy_to(upload))?;
            }
        }
        *stored = runs;
        Ok(())
    }

    pub fn publish(&self, manifest: &Manifest) -> Result<(), Cause> {
        let (number, name) = (manifest.number, self.name(manifest.number));
        let object = self.url.join(&name).join(MANIFEST);
        object.put(manifest.render()?.into(), &Condition::None).map_err(cannot("write", &object.path()))?;
        let published = Published { number, name, runs: manifest.run_names() };
        self.update(|latest| latest.checkpoints.push(published)).map(drop)
    }

    pub fn note_finished(&self, finished: bool) -> Result<(), Cause> {
        self.update(|latest| latest.finished = finished).map(drop)
    }

    pub fn prune(&self, kept: usize) -> Result<(), Cause> {
        let listed = self.url.list().map_err(cannot("read", &self.path))?;
        let Latest { checkpoints, .. } =
            self.update(|latest| _ = latest.checkpoints.drain(..latest.checkpoints.len().saturating_sub(kept)))?;
        let is_unneeded = |name: &&str| match name.split_once('/') {
            Some((RUNS, run)) => run.ends_with(".run") && checkpoints.iter().all(|kept| !kept.runs.contains(run)),
            Some((folder, _)) => folder.starts_with(PREFIX) && checkpoints.iter().all(|kept| kept.name != folder),
            None => false,
        };
        self.url.delete(listed.iter().map(|(name, _)| &**name).filter(is_unneeded)).map_err(cannot("prune", &self.path))
    }
}
