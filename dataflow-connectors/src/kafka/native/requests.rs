//! Calls that work on any client. The rdkafka crate reads a topic's settings only through a client that cannot log in
//! with a token, and its tokens cannot have the extensions that hosted Kafka asks for.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::time::Duration;
use std::{ptr, slice};

use dataflow_core::Cause;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::error::{IsError, KafkaError, KafkaResult, RDKafkaErrorCode as Code};

use super::Owned;
use crate::kafka::events::Events;

/// Asks a broker for the settings of `topic`.
pub(in crate::kafka) fn topic_settings(
    client: &Client<Events>,
    topic: &str,
    timeout: Duration,
) -> KafkaResult<HashMap<String, String>> {
    let check = |code: sys::rd_kafka_resp_err_t| match code.is_error() {
        true => Err(KafkaError::Global(code.into())),
        false => Ok(()),
    };
    let no_answer = || KafkaError::Global(Code::OperationTimedOut);
    let (client, topic) = (client.native_ptr(), CString::new(topic)?);
    let timeout = timeout.as_millis().try_into().unwrap_or(i32::MAX);
    // SAFETY: the client is borrowed throughout. Each `Owned` holds a new object that is ours to destroy, and the
    // request copies its arguments. The queue gets only the request's result. The resources and entries in that result
    // belong to `event`, and are read only after the calls before them have reported no error.
    unsafe {
        let resource =
            sys::rd_kafka_ConfigResource_new(sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC, topic.as_ptr());
        let mut resource = Owned::new(resource, sys::rd_kafka_ConfigResource_destroy).ok_or_else(no_answer)?;
        let options =
            sys::rd_kafka_AdminOptions_new(client, sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
        let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy).ok_or_else(no_answer)?;
        check(sys::rd_kafka_AdminOptions_set_request_timeout(options.pointer, timeout, ptr::null_mut(), 0))?;
        let queue = Owned::new(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy).ok_or_else(no_answer)?;
        sys::rd_kafka_DescribeConfigs(client, &mut resource.pointer, 1, options.pointer, queue.pointer);
        let event = sys::rd_kafka_queue_poll(queue.pointer, timeout.saturating_mul(2));
        let event = Owned::new(event, sys::rd_kafka_event_destroy).ok_or_else(no_answer)?;
        check(sys::rd_kafka_event_error(event.pointer))?;

        let result = sys::rd_kafka_event_DescribeConfigs_result(event.pointer);
        let mut settings = HashMap::new();
        for &resource in list(|count| sys::rd_kafka_DescribeConfigs_result_resources(result, count)) {
            check(sys::rd_kafka_ConfigResource_error(resource))?;
            for &entry in list(|count| sys::rd_kafka_ConfigResource_configs(resource, count)) {
                let name = text(sys::rd_kafka_ConfigEntry_name(entry));
                settings.extend(name.zip(text(sys::rd_kafka_ConfigEntry_value(entry))));
            }
        }
        Ok(settings)
    }
}

/// Gives a client the token for its next logins. `expires` is in milliseconds since the epoch.
pub(in crate::kafka) fn set_token(
    client: &Client<Events>,
    token: &str,
    expires: i64,
    extensions: &[(String, String)],
) -> Result<(), Cause> {
    let c_string = |text: &str| CString::new(text).map_err(|_| "the token has a NUL character");
    let token = c_string(token)?;
    let extensions = extensions.iter().flat_map(|(name, value)| [c_string(name), c_string(value)]);
    let extensions = extensions.collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<*const c_char> = extensions.iter().map(|text| text.as_ptr()).collect();
    let mut reason = [0_u8; 512];
    // SAFETY: the client is borrowed, every string ends in NUL and is copied, and both lengths are those of the arrays.
    let code = unsafe {
        sys::rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            token.as_ptr(),
            expires,
            // Brokers take the user's name from the token, so this one is only for librdkafka's log.
            c"dataflow".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            reason.as_mut_ptr().cast(),
            reason.len(),
        )
    };
    if code.is_error() { Err(CStr::from_bytes_until_nul(&reason)?.to_string_lossy().into()) } else { Ok(()) }
}

/// Has a client report `reason` as an authentication error. It keeps the token that it has.
pub(in crate::kafka) fn set_token_failure(client: &Client<Events>, reason: &str) {
    let reason = CString::new(reason.replace('\0', " ")).unwrap_or_default();
    // SAFETY: the client is borrowed, and the string ends in NUL and is copied.
    unsafe { sys::rd_kafka_oauthbearer_set_token_failure(client.native_ptr(), reason.as_ptr()) };
}

/// # Safety
/// `get` must return null, or an array that lives for `'a` and whose length it has stored.
unsafe fn list<'a, T>(get: impl FnOnce(&mut usize) -> *mut T) -> &'a [T] {
    let mut count = 0;
    let start = get(&mut count);
    // SAFETY: the caller promises this.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, count) } }
}

/// # Safety
/// `start` must be null, or point to a string that ends in NUL.
unsafe fn text(start: *const c_char) -> Option<String> {
    // SAFETY: the caller promises this.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned())
}
