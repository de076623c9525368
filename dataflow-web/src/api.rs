//! The JSON API, which `docs/operating.md` describes.

use std::time::Duration;

use dataflow_core::{SourceSnapshot, Span, Unit};
use dataflow_runtime::metrics::{ChainSnapshot, Failure, OperatorRole, OperatorSnapshot, Snapshot};
use dataflow_runtime::metrics::{CheckpointSnapshot, Status, Watermark};
use serde_json::{Value, json};

use crate::history::{Period, Point};
use crate::{findings, user_metrics};

/// `/api/job`. An error may quote a record, so only a server on loopback `shows_cause`.
pub fn job(period: Period<'_>, shows_cause: bool) -> Value {
    let job = period.now;
    let edges = job.edges.iter().enumerate().map(|(index, edge)| {
        json!({
            "from": edge.from,
            "to": edge.to,
            "partitioner": edge.partitioner,
            "tag": edge.tag,
            "record_type": edge.record_type,
            "records": edge.records,
            "rate": edge.records.map(|_| rounded(period.rate(|job| job.edges[index].records.unwrap_or(0)))),
        })
    });
    let bottleneck = findings::bottleneck(period)
        .map(|found| json!({ "chain": found.chain, "subtask": found.subtask, "busy": rounded(found.busy) }));
    json!({
        "name": job.name,
        "status": job.status.word(),
        "error": if let Status::Failed(failure) | Status::Restarting(failure) = &job.status { error(failure, shows_cause) } else { Value::Null },
        "restarts": job.restarts,
        "elapsed": seconds(job.elapsed),
        "period": seconds(period.length()),
        "progress": job.progress(),
        "records_read": job.records_read(),
        "records_written": job.records_written(),
        "rate_read": rounded(period.rate(Snapshot::records_read)),
        "rate_written": rounded(period.rate(Snapshot::records_written)),
        "late": job.late(),
        "outliers": job.outliers(),
        "bad_records": job.bad_records(),
        "bottleneck": bottleneck,
        "checkpoint": job.checkpoint.map(checkpoint),
        "resumed_from": job.resumed_from,
        "operators": job.operators.iter().map(|each| operator(period, each)).collect::<Value>(),
        "metrics": user_metrics::json(period),
        "edges": edges.collect::<Value>(),
        "chains": job.chains.iter().map(|each| chain(period, each)).collect::<Value>(),
    })
}

/// `/api/history` and `/api/history/ID`.
pub fn history(points: &[Point]) -> Value {
    let column = |value: fn(&Point) -> f64| points.iter().map(|point| rounded(value(point))).collect::<Value>();
    json!({
        "elapsed": column(|point| point.elapsed.as_secs_f64()),
        "rate_in": column(|point| point.rates[0]),
        "rate_out": column(|point| point.rates[1]),
    })
}

fn error(failure: &Failure, shows_cause: bool) -> Value {
    let message = shows_cause.then_some(&failure.message);
    json!({ "operator": failure.operator, "edges": failure.edges, "subtask": failure.subtask, "message": message })
}

fn checkpoint(checkpoint: CheckpointSnapshot) -> Value {
    json!({
        "number": checkpoint.number,
        "bytes": checkpoint.bytes,
        "duration": seconds(checkpoint.duration),
        "pause": seconds(checkpoint.pause),
        "age": seconds(checkpoint.age),
    })
}

fn operator(period: Period<'_>, operator: &OperatorSnapshot) -> Value {
    let (index, skew) = (operator.id - 1, findings::skew(period, operator));
    let subtasks = operator.subtasks.iter().map(|subtask| {
        json!({
            "records_in": subtask.records_in,
            "records_out": subtask.records_out,
            "late": subtask.late,
            "keys": subtask.keys,
            "watermark": subtask.watermark,
        })
    });
    json!({
        "id": operator.id,
        "name": operator.name,
        "kind": operator.kind,
        "role": match operator.role {
            OperatorRole::Source => "source",
            OperatorRole::Operator => "operator",
            OperatorRole::Sink => "sink",
        },
        "place": operator.place.to_string(),
        "chain": operator.chain,
        "ended": operator.has_ended(),
        "records_in": operator.records_in(),
        "records_out": operator.records_out(),
        "rate_in": rounded(period.rate(|job| job.operators[index].records_in())),
        "rate_out": rounded(period.rate(|job| job.operators[index].records_out())),
        "late": operator.late(),
        "keys": operator.keys(),
        "skew": skew.map(|(subtask, share)| json!({ "subtask": subtask, "share": rounded(share) })),
        "watermark": operator.watermark.as_ref().map(|it| watermark(it, findings::is_stalled(period, operator))),
        "minds_time": operator.minds_time,
        "source": operator.source.as_ref().map(source),
        "subtasks": subtasks.collect::<Value>(),
    })
}

fn watermark(watermark: &Watermark, is_stalled: bool) -> Value {
    let held_by = watermark.held_by.as_ref().map(|holder| {
        json!({ "operator": holder.operator, "subtask": holder.subtask, "source": holder.source, "split": holder.split })
    });
    json!({
        "time": watermark.time,
        "lag": watermark.lag.map(|lag: Span| lag.as_millis() as f64 / 1000.0),
        "still_for": seconds(watermark.still_for),
        "stalled": is_stalled,
        "held_by": held_by,
    })
}

fn source(source: &SourceSnapshot) -> Value {
    let progress = source.progress.map(|progress| {
        let unit = if progress.unit == Unit::Bytes { "bytes" } else { "records" };
        json!({ "done": progress.done, "total": progress.total, "unit": unit })
    });
    json!({ "progress": progress, "bad_records": source.bad_records, "lag": source.lag })
}

fn chain(period: Period<'_>, chain: &ChainSnapshot) -> Value {
    let subtasks = period.shares(chain).into_iter().map(|shares| {
        json!({ "busy": rounded(shares.busy), "backpressured": rounded(shares.backpressured), "idle": rounded(shares.idle) })
    });
    json!({ "id": chain.id, "operators": chain.operators, "subtasks": subtasks.collect::<Value>() })
}

fn seconds(time: Duration) -> f64 {
    rounded(time.as_secs_f64())
}

fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}
