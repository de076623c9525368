//! Sources and sinks in a bucket, on a real S3 server. The script `server` starts one and sets the environment.

mod faults;
mod reading;
mod support;
mod writing;
