//! Handing many records to a producer in one call. For each record, the rdkafka crate's `send` copies the topic's name,
//! looks the topic up and reads the clock, which makes a job that only writes about a tenth slower.

use std::ffi::CString;
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::error::{IsError, KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::Owned;
use crate::kafka::events::Events;

const ANY_PARTITION: i32 = -1;

/// A record's key and value.
pub(in crate::kafka) type KeyValue<'a> = [Option<&'a [u8]>; 2];

/// Queues copies of `records` in order, and returns how many fitted in the queue. Their delivery reports are numbered
/// from `first_number`.
pub(in crate::kafka) fn produce(
    client: &Client<Events>,
    topic: &str,
    records: &[KeyValue<'_>],
    first_number: usize,
) -> KafkaResult<usize> {
    let parts =
        |bytes: Option<&[u8]>| bytes.map_or((ptr::null_mut(), 0), |it| (it.as_ptr().cast_mut().cast(), it.len()));
    let describe = |(index, record): (usize, &KeyValue<'_>)| {
        let [(key, key_len), (payload, len)] = record.map(parts);
        let (err, number) = (sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR, first_number.wrapping_add(index));
        let (rkt, _private) = (ptr::null_mut(), ptr::without_provenance_mut(number));
        sys::rd_kafka_message_t { err, rkt, partition: ANY_PARTITION, payload, len, key, key_len, offset: 0, _private }
    };
    let mut messages: Vec<_> = records.iter().take(i32::MAX as usize).enumerate().map(describe).collect();
    let name = CString::new(topic)?;
    // SAFETY: the client is borrowed, and the topic's handle is ours to destroy. Each message points to bytes of
    // `records`, which librdkafka copies before it returns. `Events` reads the last field as a number.
    let queued = unsafe {
        let topic = sys::rd_kafka_topic_new(client.native_ptr(), name.as_ptr(), ptr::null_mut());
        let topic =
            Owned::new(topic, sys::rd_kafka_topic_destroy).ok_or(KafkaError::MessageProduction(Code::InvalidTopic))?;
        let count = messages.len() as i32;
        sys::rd_kafka_produce_batch(
            topic.pointer,
            ANY_PARTITION,
            sys::RD_KAFKA_MSG_F_COPY,
            messages.as_mut_ptr(),
            count,
        )
    };
    // Once the queue is full, librdkafka refuses all later records too. After any other error it goes on.
    match messages.iter().find(|message| message.err.is_error()).map(|message| Code::from(message.err)) {
        None | Some(Code::QueueFull) => Ok(queued as usize),
        Some(code) => Err(KafkaError::MessageProduction(code)),
    }
}

/// Has the producer send what lingers, for `time` or until nothing is left. It reads no delivery report.
///
/// The rdkafka crate's `flush` asks for this only for an instant, which the threads that send usually miss.
pub(in crate::kafka) fn hurry(client: &Client<Events>, time: Duration) {
    // SAFETY: the client is borrowed. The rdkafka crate takes reports as events, so this runs none of its callbacks.
    unsafe { sys::rd_kafka_flush(client.native_ptr(), time.as_millis().try_into().unwrap_or(i32::MAX)) };
}
