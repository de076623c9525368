//! The user's own counters, gauges and histograms, for `/metrics` and the JSON API.

use dataflow_core::registry::counter_name;
use dataflow_runtime::metrics::{MetricValue, Snapshot, UserMetric};
use serde_json::{Map, Value, json};

use crate::history::Period;
use crate::prometheus::{escaped, label, labels};

/// In Prometheus's text format, with a series for each subtask.
pub fn prometheus(job: &Snapshot) -> String {
    let (mut text, job_name) = (String::new(), escaped(&job.name));
    for family in job.metrics.all().chunk_by(|a, b| a.name == b.name) {
        let (name, kind) = match family[0].value {
            MetricValue::Counter(_) => (counter_name(&family[0].name), "counter"),
            MetricValue::Gauge(_) => (family[0].name.clone(), "gauge"),
            MetricValue::Histogram(_) => (family[0].name.clone(), "histogram"),
        };
        text += &format!("# HELP {name} A {kind} that the job defines.\n# TYPE {name} {kind}\n");
        for metric in family {
            let own: String = metric.labels.iter().map(|(name, value)| label(name, value)).collect();
            let all = labels(&job.operators[metric.operator - 1]) + &label("subtask", metric.subtask) + &own;
            let mut sample = |suffix: &str, more: &str, value: String| {
                text += &format!("{name}{suffix}{{job_name=\"{job_name}\"{all}{more}}} {value}\n");
            };
            match &metric.value {
                MetricValue::Counter(count) => sample("", "", count.to_string()),
                MetricValue::Gauge(value) => sample("", "", float(*value)),
                MetricValue::Histogram(buckets) => {
                    let mut so_far = 0;
                    for (&bound, count) in buckets.bounds.iter().chain(&[f64::INFINITY]).zip(&buckets.counts) {
                        so_far += count;
                        sample("_bucket", &label("le", float(bound)), so_far.to_string());
                    }
                    sample("_sum", "", float(buckets.sum));
                    sample("_count", "", so_far.to_string());
                }
            }
        }
    }
    text
}

fn float(number: f64) -> String {
    match number {
        f64::INFINITY => "+Inf".to_owned(),
        f64::NEG_INFINITY => "-Inf".to_owned(),
        _ => number.to_string(),
    }
}

/// An item for each name and set of labels, summed over the subtasks.
pub fn json(period: Period<'_>) -> Value {
    let items = period.now.metrics.groups().map(|(group, total)| {
        let UserMetric { name, labels, .. } = &group[0];
        let count = |job: &Snapshot| {
            let alike = job.metrics.all().iter().filter(|it| it.name == *name && it.labels == *labels);
            alike.map(|it| count_of(&it.value)).fold(0, u64::wrapping_add)
        };
        let mut item = match &total {
            MetricValue::Counter(count) => json!({ "kind": "counter", "value": count }),
            MetricValue::Gauge(sum) => {
                let each = group.iter().map(|it| if let MetricValue::Gauge(value) = it.value { value } else { 0.0 });
                json!({ "kind": "gauge", "value": sum, "subtasks": each.collect::<Value>() })
            }
            MetricValue::Histogram(all) => {
                json!({ "kind": "histogram", "value": all.count(), "sum": all.sum, "bounds": all.bounds, "counts": all.counts })
            }
        };
        let mut operators: Vec<usize> = group.iter().map(|it| it.operator).collect();
        operators.dedup();
        item["name"] = name.as_str().into();
        item["labels"] = labels.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect::<Map<_, _>>().into();
        item["operators"] = operators.into();
        item["rate"] = (!matches!(total, MetricValue::Gauge(_))).then(|| period.rate(count)).into();
        item
    });
    items.collect()
}

/// What a rate is taken of.
fn count_of(value: &MetricValue) -> u64 {
    match value {
        MetricValue::Counter(count) => *count,
        MetricValue::Gauge(_) => 0,
        MetricValue::Histogram(buckets) => buckets.count(),
    }
}
