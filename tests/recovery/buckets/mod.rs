//! Sources, sinks and checkpoints in a bucket, on a real S3 server. The script `server` starts one and sets the environment.

mod checkpoints;
mod faults;
mod large;
mod large_kinds;
mod new_jobs;
mod reading;
mod support;
mod writing;
