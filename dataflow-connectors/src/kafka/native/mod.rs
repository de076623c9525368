//! Safe wrappers for the parts of librdkafka that the rdkafka crate leaves out. All of the connector's `unsafe` is here.
#![allow(unsafe_code)]

mod inbox;
mod produce;
mod queue;
mod requests;

pub use inbox::Fetched;
pub(super) use inbox::{Inbox, refill_together};
pub(super) use produce::{KeyValue, hurry, produce};
pub(super) use queue::PartitionQueue;
pub(super) use requests::{set_token, set_token_failure, topic_settings};

/// A pointer from librdkafka that is not null, with the function that frees it.
struct Owned<T> {
    pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` must be null, or the caller's to free by `destroy` for as long as the result lives.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        (!pointer.is_null()).then(|| Self { pointer, destroy })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the caller of `new` promised this.
        unsafe { (self.destroy)(self.pointer) }
    }
}
