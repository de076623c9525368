//! The words of the language. They mean something only inside [`dataflow!`](crate::dataflow), which points each use at
//! its item here, so that an editor shows this documentation on hover.

/// `map(|record| ..)` gives the function's result for each record. The result may borrow from the record.
pub fn map() {}

/// `filter(|record| ..)` keeps the records for which the function, given a reference, is true. A keyed stream stays
/// keyed.
pub fn filter() {}

/// `filter_map(|record| ..)` gives the value in each `Some` that the function returns.
pub fn filter_map() {}

/// `flat_map(|record| ..)` gives each item of what the function returns. The items may borrow from the record.
pub fn flat_map() {}

/// `inspect(|record| ..)` shows the function a reference to each record, and passes the record on. A keyed stream stays
/// keyed.
pub fn inspect() {}

/// `try_map(|record| ..)` gives the value in each `Ok` that the function returns. An `Err` fails the job.
pub fn try_map() {}

/// `map_async(limit, |record| async { .. })` gives each future's output, in the records' order, with up to `limit`
/// futures in flight in each subtask. Needs the feature `tokio`.
pub fn map_async() {}

/// `map_async_unordered(limit, |record| async { .. })` is `map_async`, but gives each output as soon as it is ready,
/// though a watermark still waits for the futures before it.
pub fn map_async_unordered() {}

/// `process(|record, ctx| ..)` gives whatever the function passes to `ctx.emit`; `?` fails the job.
///
/// With arms, `process { record(r, ctx) => .., timer(time, ctx) => .., wall_timer(time, ctx) => .., end(ctx) => .. }`
/// also acts on timers and at the end of the input.
pub fn process() {}

/// `split { pattern if guard => tag, .. }` is a `match` that sends each record to a tag, read as `NAME.tag` or
/// `NAME.select(a, b)`.
///
/// A bare `tag` forwards the record, `tag(value)` gives the value, `[a, b]` goes to both and `[]` to none.
pub fn split() {}

/// `union(a, b, ..)` merges streams of one record type. A stream listed twice arrives twice.
pub fn union() {}

/// `connect(a, b)` brings two streams of any types to a stage with two inputs, such as `co_map`.
pub fn connect() {}

/// `co_map { left(a) => .., right(b) => .. }` maps the records of two connected streams to one type.
pub fn co_map() {}

/// `co_flat_map { left(a) => .., right(b) => .. }` gives each item of what the arms return, which need agree only on
/// the item.
pub fn co_flat_map() {}

/// `co_process { left(a, ctx) => .., right(b, ctx) => .. }` is `process` for two connected streams, with the same
/// optional arms.
pub fn co_process() {}

/// `key_by(|record| ..)` sends all records with one key to one subtask, and makes the stream keyed. The key is `Hash +
/// Eq + Clone`; a field needs no clone.
pub fn key_by() {}

/// `event_time(|record| .., max_delay)` makes the stream timed, in milliseconds since the epoch. A record may come up
/// to `max_delay` behind the latest before it.
pub fn event_time() {}

/// `wall_time()` makes the stream timed by the moment at which each record passes.
pub fn wall_time() {}

/// `window(w)` groups each key's records for the aggregate that follows it. A time window gives `Windowed { key, start,
/// end, value }`, any other `(key, value)`.
pub fn window() {}

/// `window_all(w)` is `window` for a stream that is not keyed. It runs as one subtask, and a window without time gives
/// the bare value.
pub fn window_all() {}

/// `window_join(w)` gives `(left, right)` for each pair of records of two connected streams that share a key and a
/// window.
pub fn window_join() {}

/// `interval_join(-secs(2)..=secs(3))` gives `(left, right)` for each pair of records of two connected streams that
/// share a key, where the right one's time less the left one's is in the range.
pub fn interval_join() {}

/// `tumbling(size)`: windows of one length, one after another. `.offset(span)` shifts them.
pub fn tumbling() {}

/// `sliding(size, slide)`: windows of one length, a new one every `slide`. `.offset(span)` shifts them.
pub fn sliding() {}

/// `session(gap)`: a window that lasts until its key has had no record for `gap`.
pub fn session() {}

/// `tumbling_count(n)`: a window for every `n` records of a key.
pub fn tumbling_count() {}

/// `sliding_count(size, slide)`: the last `size` records of a key, after every `slide`.
pub fn sliding_count() {}

/// `until_end()`: one window over the whole input, which fires when that ends.
pub fn until_end() {}

/// `count()`: how many records, as a `u64`.
pub fn count() {}

/// `sum(|record| ..)`: the sum of the function's values. Integer overflow fails the job.
pub fn sum() {}

/// `min(|record| ..)`: the least of the function's values. A NaN loses to any number.
pub fn min() {}

/// `max(|record| ..)`: the greatest of the function's values. A NaN loses to any number.
pub fn max() {}

/// `min_by_key(|record| ..)`: the record with the least value. The earlier wins a tie.
pub fn min_by_key() {}

/// `max_by_key(|record| ..)`: the record with the greatest value. The earlier wins a tie.
pub fn max_by_key() {}

/// `top(n, |record| ..)`: a `Vec` of the `n` records with the greatest values, highest first.
pub fn top() {}

/// `reduce(|a, b| ..)`: combines the result so far with each record, in arrival order.
pub fn reduce() {}

/// `fold(init, |acc, record| ..)`: starts each key or window at `init`, and returns the new value for each record, in
/// arrival order.
pub fn fold() {}

/// `aggregate(init, |acc, record| .., |a, b| ..)`: a `fold` whose results can be merged, so that a window can be
/// computed in parts.
pub fn aggregate() {}

/// `to_vec()`: a window's records; over two inputs, `(Vec<A>, Vec<B>)`.
pub fn to_vec() {}

/// `print()` and `print(label)` write a line for each record, by `Display` or else `Debug`, behind the label and the
/// subtask's number.
pub fn print() {}

/// `let NAME = .. -> collect();` makes `job.run()?.NAME` a `Vec` of the records.
pub fn collect() {}

/// `for_each(|record| ..)` calls the function with each record.
pub fn for_each() {}

/// `try_for_each(|record| ..)` calls the function with each record. An `Err` fails the job.
pub fn try_for_each() {}

/// `discard()` drops a stream's records on purpose.
pub fn discard() {}
