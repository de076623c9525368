//! What a checkpoint holds of a sink.

use dataflow_core::Cause;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};

use super::encode::Outgoing;

/// A run of one subtask's records. Each subtask puts at least one in every checkpoint, even if it is empty.
#[derive(Serialize, Deserialize)]
pub(super) struct Parcel<Records = ByteBuf> {
    pub topic: String,
    /// Whose transaction they belong in. All the subtasks of a process have the same.
    pub transactional_id: String,
    pub subtask: usize,
    /// One [`Record`] after another, in MessagePack.
    pub records: Records,
}

/// A parcel read without its records.
pub(super) type Label = Parcel<IgnoredAny>;

/// The key, value, timestamp and headers. Names for them would take more room than many records do.
type Record<'a> = (Option<&'a Bytes>, Option<&'a Bytes>, Option<i64>, Vec<(&'a str, Option<&'a Bytes>)>);

/// Appends `message` to the records of a parcel.
pub(super) fn pack(message: &Outgoing<'_>, records: &mut Vec<u8>) -> Result<(), Cause> {
    let headers = message.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref().map(Bytes::new)));
    let record: Record<'_> =
        (message.key.map(Bytes::new), message.value.map(Bytes::new), message.timestamp, headers.collect());
    Ok(rmp_serde::encode::write(records, &record)?)
}

/// Gives each of the records of a parcel to `send`.
pub(super) fn unpack(records: &[u8], mut send: impl FnMut(&Outgoing<'_>) -> Result<(), Cause>) -> Result<(), Cause> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(records);
    loop {
        let (key, value, timestamp, headers) = match Record::deserialize(&mut decoder) {
            Ok(record) => record,
            // The checkpoint's checksum has shown that no record is cut short.
            Err(rmp_serde::decode::Error::InvalidMarkerRead(_)) => return Ok(()),
            Err(error) => return Err(format!("cannot read a Kafka record in the checkpoint: {error}").into()),
        };
        let headers = headers.into_iter().map(|(name, value)| (name.to_owned(), value.map(|value| value.to_vec())));
        let headers = &headers.collect::<Vec<_>>();
        send(&Outgoing { key: key.map(|key| &**key), value: value.map(|value| &**value), timestamp, headers })?;
    }
}
