//! The two ends of an `iterate`.
//!
//! The plan has no cycle. A loop has a *head*, which takes the input, and a *tail*, which is a sink for the records tagged
//! `again`. They have one parallelism, and subtask `i` of both runs on one worker, where the two share a queue. The
//! tail adds to that queue and never waits, so the rule of levels in `exchange/channels.rs` still rules out a deadlock.
//!
//! The edge into the tail keeps each record in its subtask, but every signal on it goes to all the tail's subtasks.
//!
//! # New records
//!
//! They come in by the head, or by an *entrance*, which is a task in the loop that also reads a stream from outside. Both
//! put them off while the queues are long. The tasks before them then wait for room, so those all have a lower level than
//! the head, which must run for the queues to shrink.
//!
//! # Ending
//!
//! 1. A head whose input has ended and whose queue is empty sends a *probe*. The probe says that the head is *busy* if
//!    any record has joined its queue since its last probe.
//! 2. Each task in the loop passes the probe on behind its records, once the probe has come through all its open
//!    channels, as busy if any of them said so. A stream from outside the loop brings no probes, so the probe waits for
//!    that stream's end.
//! 3. When a busy probe reaches the tail, the head may send its next one.
//! 4. When a probe that is not busy reaches the tail, the head ends. All that came of the records before the previous
//!    probe had returned by the time that probe did. No head had any, and so no head has sent a record since.
//!
//! # Catching up
//!
//! If a `#[first]` input comes after the loop, the probes begin earlier: they wait only for the loop's inputs to catch up,
//! and note whether any is still *open*. When one that is open and not busy reaches the tail, the heads send `CaughtUp`,
//! and later probes wait for the end. A loop whose inputs have all ended sends no `CaughtUp`, so the `#[first]` input also
//! gets what the loop's `end` arms give.
//!
//! # Checkpoints
//!
//! A head passes a checkpoint's barrier on once that has reached every head and every entrance, and then pauses. Until
//! then it goes on sending, since one of those may be waiting for the loop to have room. Once its input has ended, it starts
//! barriers itself, as a source does. When the barrier has reached the tail, every record in the loop is in a queue, and the
//! heads save those. A stop leaves the records in the queues in the same way. Without checkpoints, a stop drops them.

mod entrance;
mod head;
mod queue;
mod slow_start;
mod tail;
mod throttle;

use std::sync::atomic::Ordering::SeqCst;

pub(super) use self::entrance::Entrance;
pub(crate) use self::head::HeadFactory;
pub use self::queue::Feedback;
pub(crate) use self::tail::TailFactory;
pub(super) use self::throttle::Throttle;
use crate::context::TaskState;

/// Tells the heads of a loop that the barrier of `checkpoint` has reached `task`, which is a head or an entrance.
fn note_reached(checkpoint: u64, task: &TaskState) {
    if task.counters.reached.swap(checkpoint, SeqCst) != checkpoint {
        task.job.notifier.announce();
    }
}
