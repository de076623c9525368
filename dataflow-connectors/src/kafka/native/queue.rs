//! The queue of what librdkafka has fetched from one partition.
//!
//! The rdkafka crate's own queue drops the offset of an end-of-partition event, and panics at a header whose name is not
//! UTF-8. It also reads the clock several times and allocates for every message, which makes reading a half slower.

use std::ffi::{CStr, CString, c_void};
use std::marker::PhantomData;
use std::sync::Arc;
use std::{ptr, slice};

use dataflow_core::Subtask;
use rdkafka::bindings::{
    rd_kafka_consume_batch_queue, rd_kafka_header_get_all, rd_kafka_message_destroy, rd_kafka_message_headers,
    rd_kafka_message_t, rd_kafka_message_timestamp, rd_kafka_queue_cb_event_enable, rd_kafka_queue_destroy,
    rd_kafka_queue_forward, rd_kafka_queue_get_partition, rd_kafka_queue_length, rd_kafka_queue_t, rd_kafka_resp_err_t,
    rd_kafka_t,
};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::Owned;
use crate::kafka::events::Events;

const NO_ERROR: rd_kafka_resp_err_t = rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
/// The most that one call takes from the queue.
const GROUP: usize = 64;

pub(in crate::kafka) struct PartitionQueue {
    // Fields are dropped in this order, so the consumer outlives the queue.
    queue: Owned<rd_kafka_queue_t>,
    _subtask: Arc<Subtask>,
    _consumer: Arc<BaseConsumer<Events>>,
}

impl PartitionQueue {
    /// Splits the partition off from the consumer's own queue. `subtask` is woken when the queue is no longer empty.
    /// This must come before the partition is assigned, or its first records could go to the wrong queue.
    pub fn new(consumer: &Arc<BaseConsumer<Events>>, topic: &str, partition: i32, subtask: &Subtask) -> Option<Self> {
        unsafe extern "C" fn wake(_: *mut rd_kafka_t, subtask: *mut c_void) {
            // SAFETY: this is the pointer given below, and `drop` removes the callback before the subtask is freed.
            unsafe { &*subtask.cast::<Subtask>() }.wake();
        }
        let (topic, subtask) = (CString::new(topic).ok()?, Arc::new(subtask.clone()));
        // SAFETY: the consumer is alive, and the result keeps it so. The queue is ours to destroy.
        unsafe {
            let queue = rd_kafka_queue_get_partition(consumer.client().native_ptr(), topic.as_ptr(), partition);
            let queue = Owned::new(queue, rd_kafka_queue_destroy)?;
            rd_kafka_queue_forward(queue.pointer, ptr::null_mut());
            rd_kafka_queue_cb_event_enable(queue.pointer, Some(wake), Arc::as_ptr(&subtask).cast_mut().cast());
            Some(Self { queue, _subtask: subtask, _consumer: Arc::clone(consumer) })
        }
    }

    /// How many messages and events are waiting.
    pub(super) fn len(&self) -> usize {
        // SAFETY: the queue is alive.
        unsafe { rd_kafka_queue_length(self.queue.pointer) }
    }

    /// Shows `handle` up to `most` of the messages and events that are waiting, and frees each.
    #[inline]
    pub(super) fn take(&self, mut most: usize, mut handle: impl FnMut(&NativeMessage<'_>)) {
        while most > 0 {
            let (mut taken, wanted) = ([ptr::null_mut(); GROUP], most.min(GROUP));
            // SAFETY: the queue is alive, and the array has room for as many pointers as we ask for.
            let count = unsafe { rd_kafka_consume_batch_queue(self.queue.pointer, 0, taken.as_mut_ptr(), wanted) };
            let taken = &taken[..usize::try_from(count).unwrap_or(0)];
            taken.iter().for_each(|&message| handle(&NativeMessage { message, queue: PhantomData }));
            most = if taken.len() < wanted { 0 } else { most - wanted };
        }
    }
}

impl Drop for PartitionQueue {
    fn drop(&mut self) {
        // SAFETY: the queue is alive. This takes the lock under which the callback runs, so none is running afterwards.
        unsafe { rd_kafka_queue_cb_event_enable(self.queue.pointer, None, ptr::null_mut()) }
    }
}

/// A message from a partition's queue, or an event if it has an error code.
pub(super) struct NativeMessage<'queue> {
    /// It is valid until `drop`, and so is all that it points to.
    message: *mut rd_kafka_message_t,
    queue: PhantomData<&'queue ()>,
}

impl NativeMessage<'_> {
    #[inline]
    fn fields(&self) -> &rd_kafka_message_t {
        // SAFETY: see `message`.
        unsafe { &*self.message }
    }

    #[inline]
    pub fn error(&self) -> Option<Code> {
        (self.fields().err != NO_ERROR).then(|| self.fields().err.into())
    }

    /// For an end-of-partition event, this is the offset that will be fetched next.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        // SAFETY: the key is null or `key_len` bytes long, and belongs to the message.
        unsafe { bytes(self.fields().key, self.fields().key_len) }
    }

    /// For an error, this is its description.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        // SAFETY: the payload is null or `len` bytes long, and belongs to the message.
        unsafe { bytes(self.fields().payload, self.fields().len) }
    }

    /// Milliseconds since the epoch, or -1.
    pub fn timestamp(&self) -> i64 {
        // SAFETY: the message is valid, and the second argument may be null.
        unsafe { rd_kafka_message_timestamp(self.message, ptr::null_mut()) }
    }

    pub fn headers(&self) -> Vec<(String, Option<Vec<u8>>)> {
        let (mut list, mut headers) = (ptr::null_mut(), Vec::new());
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: each pointer is used only after the call that sets it has succeeded. librdkafka then promises a list,
        // a name that ends in NUL, and a value that is null or `size` bytes long. All belong to the message.
        unsafe {
            if rd_kafka_message_headers(self.message, &mut list) == NO_ERROR {
                while rd_kafka_header_get_all(list, headers.len(), &mut name, &mut value, &mut size) == NO_ERROR {
                    let name = CStr::from_ptr(name).to_string_lossy().into_owned();
                    headers.push((name, bytes(value, size).map(<[u8]>::to_vec)));
                }
            }
        }
        headers
    }
}

impl Drop for NativeMessage<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: `take` makes one `NativeMessage` for each message that librdkafka hands over.
        unsafe { rd_kafka_message_destroy(self.message) }
    }
}

/// # Safety
/// `start` must be null, or point to `length` bytes that do not change during `'a`.
#[inline]
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller promises this.
    (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), length) })
}
