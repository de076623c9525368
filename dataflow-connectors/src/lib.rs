//! Sources and sinks, built on the public [`Source`](dataflow_runtime::Source) and [`Sink`](dataflow_runtime::Sink) traits alone.
