//! `/metrics`, in Prometheus's text format.

use std::fmt::Display;

use dataflow_runtime::metrics::{CheckpointSnapshot, OperatorSnapshot, Snapshot, SubtaskSnapshot, Times};

pub fn render(job: &Snapshot) -> String {
    let mut page = Page { job, text: String::new() };
    page.of_job();
    page.of_checkpoint();
    page.of_subtasks();
    page.of_chains();
    page.of_sources();
    page.text + &crate::user_metrics::prometheus(job)
}

struct Page<'a> {
    job: &'a Snapshot,
    text: String,
}

impl Page<'_> {
    fn of_job(&mut self) {
        let job = self.job;
        let statuses = ["running", "stopping", "finished", "stopped", "failed", "restarting"];
        let statuses = statuses.map(|status| (label("status", status), u8::from(status == job.status.word())));
        self.family("job_status", "1 for the status that the job has.", statuses);
        self.family("job_restarts_total", "Attempts that failed before this one.", [(String::new(), job.restarts)]);
        self.family("job_elapsed_seconds", "How long the job has run.", [(String::new(), job.elapsed.as_secs_f64())]);
        let lags = job.operators.iter().filter_map(|operator| {
            Some((labels(operator), operator.watermark.as_ref()?.lag?.as_millis() as f64 / 1000.0))
        });
        self.family("watermark_lag_seconds", "How far the lowest watermark is behind the wall clock.", lags);
    }

    fn of_checkpoint(&mut self) {
        let mut gauge = |name, help, value: fn(CheckpointSnapshot) -> f64| {
            self.family(name, help, self.job.checkpoint.map(|latest| (String::new(), value(latest))));
        };
        gauge("checkpoint_number", "The number of the latest complete checkpoint.", |it| it.number as f64);
        gauge("checkpoint_size_bytes", "The size of all that it saved.", |it| it.bytes as f64);
        gauge("checkpoint_duration_seconds", "How long it took.", |it| it.duration.as_secs_f64());
        gauge("checkpoint_pause_seconds", "How long the sources paused for it.", |it| it.pause.as_secs_f64());
        gauge("checkpoint_age_seconds", "How long ago it was begun.", |it| it.age.as_secs_f64());
        let resumed_from = self.job.resumed_from.map(|number| (String::new(), number));
        self.family(
            "checkpoint_resumed_from",
            "The number of the checkpoint that this run started from.",
            resumed_from,
        );
    }

    fn of_subtasks(&mut self) {
        self.by_subtask("records_in_total", "Records given to it.", |it| Some(it.records_in));
        self.by_subtask("records_out_total", "Records that it gave, on all its outputs.", |it| Some(it.records_out));
        self.by_subtask("late_records_total", "Records that came too late for it.", |it| Some(it.late));
        self.by_subtask("outlier_records_total", "Records whose times were absurdly far ahead.", |it| {
            Some(it.outliers)
        });
        self.by_subtask("state_keys", "Keys that it has state for.", |it| it.keys);
        self.by_subtask("watermark_seconds", "Its watermark, since the epoch.", |it| Some(it.watermark? as f64 / 1e3));
    }

    fn of_chains(&mut self) {
        self.by_chain("busy_seconds_total", "Time that the chain which starts here ran.", |it| it.busy.as_secs_f64());
        let help = "Time that the chain which starts here waited for those downstream.";
        self.by_chain("backpressured_seconds_total", help, |it| it.backpressured.as_secs_f64());
        let help = "Time that the chain which starts here waited for input.";
        self.by_chain("idle_seconds_total", help, |it| it.idle.as_secs_f64());
    }

    fn of_sources(&mut self) {
        let operators = &self.job.operators;
        let sources = || operators.iter().filter_map(|operator| Some((labels(operator), operator.source.as_ref()?)));
        let bad_records = sources().map(|(labels, source)| (labels, source.bad_records));
        self.family("bad_records_total", "Records that the source could not decode.", bad_records);
        let progress = sources().filter_map(|(labels, source)| Some((labels, source.progress?.fraction())));
        self.family("source_progress_ratio", "How much of its input a bounded source has read.", progress);
        let lags = sources().flat_map(|(labels, source)| {
            source.lag.iter().map(move |(split, &lag)| (labels.clone() + &label("split", split), lag))
        });
        self.family("source_lag_records", "Records that wait to be read in a partition.", lags);
    }

    fn by_subtask<V: Display>(&mut self, name: &str, help: &str, value: fn(&SubtaskSnapshot) -> Option<V>) {
        let samples = self.job.operators.iter().flat_map(|operator| {
            let subtasks = operator.subtasks.iter().enumerate();
            subtasks.filter_map(|(index, it)| Some((labels(operator) + &label("subtask", index), value(it)?)))
        });
        self.family(name, help, samples);
    }

    fn by_chain(&mut self, name: &str, help: &str, value: fn(&Times) -> f64) {
        let job = self.job;
        let samples = job.chains.iter().flat_map(|chain| {
            let head = labels(&job.operators[chain.operators[0] - 1]);
            let subtasks = chain.subtasks.iter().enumerate();
            subtasks.map(move |(index, times)| (head.clone() + &label("subtask", index), value(times)))
        });
        self.family(name, help, samples);
    }

    /// Each sample is its labels, as [`label`] writes them, and its value.
    fn family<V: Display>(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, V)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.text += &format!("# HELP dataflow_{name} {help}\n# TYPE dataflow_{name} {kind}\n");
        // Prometheus keeps the label `job` for itself.
        let job = escaped(&self.job.name);
        for (labels, value) in samples {
            self.text += &format!("dataflow_{name}{{job_name=\"{job}\"{labels}}} {value}\n");
        }
    }
}

/// Names need not be unique, so the id goes with them.
pub fn labels(operator: &OperatorSnapshot) -> String {
    label("operator", &operator.name) + &label("id", operator.id)
}

pub fn label(name: &str, value: impl ToString) -> String {
    format!(",{name}=\"{}\"", escaped(&value.to_string()))
}

pub fn escaped(value: &str) -> String {
    value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
