//! What a timed job must give, worked out on one thread, one record at a time.
//!
//! - Where the manual promises the input's order, the model has the watermark after each record, and so knows every result.
//! - Elsewhere, an input without stragglers has no late record in any order. The model takes it in the order of its times.
//! - With stragglers in an unknown order, it is a race which of them are late. For a tumbling window or `debounce`, the
//!   model believes the job's side output as long as that has only stragglers, and the rest must give the results. Any
//!   other result is unknown, and is not compared.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::events::{self, Event, Windows};
use super::knobs::{Knobs, alarm, in_any_order, in_order, is_straggler, mix, release_time};
use super::shape::{Aggregate, Operator, Output, Shape, Window};

#[derive(Clone, Copy)]
enum Item {
    Record(Event),
    Watermark(i64),
}

use Item::{Record, Watermark};

/// What a step gives.
#[derive(Default)]
pub struct Given {
    items: Vec<Item>,
    pub side: Vec<Event>,
    pub late: usize,
}

impl Given {
    fn of(events: impl IntoIterator<Item = Event>) -> Self {
        Self { items: events.into_iter().map(Record).collect(), ..Self::default() }
    }

    fn with_late(self, late: Vec<Event>) -> Self {
        Self { late: late.len(), side: late, ..self }
    }

    pub fn records(&self) -> Vec<Event> {
        self.items.iter().filter_map(|item| if let Record(event) = item { Some(*event) } else { None }).collect()
    }

    fn flat_map<I: IntoIterator<Item = Event>>(&self, function: impl Fn(Event) -> I) -> Self {
        let mut items = Vec::new();
        for &item in &self.items {
            match item {
                Record(event) => items.extend(function(event).into_iter().map(Record)),
                Watermark(_) => items.push(item),
            }
        }
        Self { items, ..Self::default() }
    }
}

/// Joins multiply records. A step that gives more than this has too long an input.
const MOST_RECORDS: usize = 20_000;

pub struct TooLarge;

/// What each step gives, if that is known. `outputs` are those of the job, or empty before it has run.
pub fn run(shape: &Shape, k: &Knobs, outputs: &[Vec<Event>]) -> Result<Vec<Option<Given>>, TooLarge> {
    let mut given: Vec<Option<Given>> = Vec::new();
    for (i, step) in shape.steps.iter().enumerate() {
        let inputs: Option<Vec<&Given>> = step.inputs.iter().map(|&input| given[input].as_ref()).collect();
        let side = shape.outputs.iter().zip(outputs).find(|(output, _)| **output == Output::Side(i));
        let reported_late = side.map(|(_, late)| &late[..]);
        let is_in_order = shape.is_read_in_order(step);
        let result = inputs.and_then(|inputs| Stage { i, k, inputs, is_in_order, reported_late }.apply(step.operator));
        if result.as_ref().is_some_and(|result| result.items.len() > MOST_RECORDS) {
            return Err(TooLarge);
        }
        given.push(result);
    }
    Ok(given)
}

struct Stage<'a> {
    i: usize,
    k: &'a Knobs,
    inputs: Vec<&'a Given>,
    is_in_order: bool,
    reported_late: Option<&'a [Event]>,
}

impl Stage<'_> {
    fn apply(&self, operator: Operator) -> Option<Given> {
        use Operator::*;
        let (i, k) = (self.i, self.k);
        Some(match operator {
            Range | Elements | File | UnorderedFile | Generate | JsonFiles | CsvFiles => {
                Given::of(k.splits(i).concat())
            }
            Map | Async | AsyncUnordered => self.inputs[0].flat_map(|e| [k.map(i, e)]),
            Filter => self.inputs[0].flat_map(|e| k.keeps(i, &e).then_some(e)),
            EvenTimes => self.inputs[0].flat_map(|e| (e.time % 2 == 0).then_some(e)),
            FlatMap => self.inputs[0].flat_map(|e| k.expand(i, e)),
            Dedup => Given::of(BTreeSet::from_iter(self.records())),
            Union => Given::of(self.records()),
            EventTime => self.event_time(),
            Window { kind, aggregate, is_keyed, has_lateness } => {
                self.window(kind, aggregate, is_keyed, has_lateness)?
            }
            TumblingCount => self.count_window(k.span(i) as usize, None),
            SlidingCount => self.count_window(k.span(i) as usize, Some(k.slide(i) as usize)),
            UntilEnd => self.count_window(usize::MAX, None),
            Debounce => self.debounce()?,
            Buffer => {
                let periods = grouped(self.punctual()?, |e| (e.key, release_time(e.time, k.span(i))));
                Given::of(periods.iter().map(|(&(key, time), events)| k.result(i, key, time, in_any_order(events))))
            }
            Alarms => self.alarms(),
            CountWithTtl => Given::of(self.counts_with_ttl().map(|(e, count)| k.result(i, e.key, e.time, count))),
            DedupWithTtl => Given::of(self.counts_with_ttl().filter(|&(_, count)| count == 1).map(|(e, _)| e)),
            CountByPeriod => {
                let periods = grouped(self.punctual()?, |e| (e.key, e.time.div_euclid(k.span(i))));
                Given::of(periods.iter().flat_map(|(&(key, period), events)| {
                    (1..=events.len()).map(move |count| k.result(i, key, period, count))
                }))
            }
            IntervalJoin => self.interval_join()?,
            WindowJoin(kind) => self.window_join(kind)?,
        })
    }

    fn records(&self) -> Vec<Event> {
        self.inputs.iter().flat_map(|input| input.records()).collect()
    }

    /// The records, if none of them can be late.
    fn punctual(&self) -> Option<Vec<Event>> {
        Some(self.records()).filter(|records| !records.iter().any(is_straggler))
    }

    /// An order of records and watermarks that gives the stage's results, and the records that are late besides.
    /// `ignores_late` says that the stage's results depend only on which records were not late.
    fn arrivals(&self, ignores_late: bool) -> Option<(Vec<Item>, Vec<Event>)> {
        if self.is_in_order {
            return Some((self.inputs[0].items.iter().copied().chain([Watermark(i64::MAX)]).collect(), Vec::new()));
        }
        if let Some(records) = self.punctual() {
            return Some((by_time(records), Vec::new()));
        }
        let (mut records, mut late) = (self.records(), Vec::new());
        for reported in self.reported_late.filter(|_| ignores_late)?.iter().filter(|event| is_straggler(event)) {
            late.extend(records.iter().position(|event| event == reported).map(|index| records.swap_remove(index)));
        }
        Some((by_time(records), late))
    }

    fn event_time(&self) -> Given {
        let records = self.records();
        let watermarks = events::watermarks(&records, self.k.delay);
        // The job takes each record's time once, and the fuse counts on that.
        records.iter().for_each(|event| _ = self.k.time(event));
        let (mut items, mut before) = (Vec::new(), i64::MIN);
        for (event, after) in records.into_iter().zip(watermarks) {
            items.push(Record(event));
            items.extend((after > before).then_some(Watermark(after)));
            before = after;
        }
        Given { items, ..Given::default() }
    }

    fn fire(&self, kind: Window, lateness: i64, items: impl IntoIterator<Item = Item>) -> Windows {
        let (i, k) = (self.i, self.k);
        let sliding = |slide| events::Shape::Sliding { size: k.span(i), slide, offset: k.offset(i, slide) };
        let shape = match kind {
            Window::Tumbling => sliding(k.span(i)),
            Window::Sliding => sliding(k.slide(i)),
            Window::Session => events::Shape::Session { gap: k.gap(i) },
        };
        let mut windows = Windows::new(shape, lateness);
        for item in items {
            match item {
                Record(event) => windows.add(event),
                Watermark(watermark) => windows.advance(watermark),
            }
        }
        windows
    }

    fn window(&self, kind: Window, aggregate: Aggregate, is_keyed: bool, has_lateness: bool) -> Option<Given> {
        let (mut items, mut late) = self.arrivals(kind == Window::Tumbling && !has_lateness)?;
        // Without keys, all records share the key 0. The late ones are to keep their own.
        let keys: BTreeMap<usize, u32> = self.records().iter().map(|event| (event.id, event.key)).collect();
        for item in &mut items {
            if let (Record(event), false) = (item, is_keyed) {
                event.key = 0;
            }
        }
        let windows = self.fire(kind, if has_lateness { self.k.lateness(self.i) } else { 0 }, items);
        late.extend(windows.late.iter().map(|&event| Event { key: keys[&event.id], ..event }));
        let results = windows.fired.into_iter().map(|window| {
            let value = mix(window.start as usize, aggregated(aggregate, window.events));
            self.k.result(self.i, window.key, window.end - 1, value)
        });
        Some(Given::of(results).with_late(late))
    }

    fn count_window(&self, size: usize, slide: Option<usize>) -> Given {
        let mut results = Vec::new();
        for (key, events) in grouped(self.records(), |event| event.key) {
            let mut end = 0;
            for fresh in events.chunks(slide.unwrap_or(size)) {
                end += fresh.len();
                let window = if slide.is_some() { &events[end.saturating_sub(size)..end] } else { fresh };
                let sum: i64 = window.iter().map(|event| if self.is_in_order { event.value } else { 1 }).sum();
                results.push(self.k.result(self.i, key, 0, sum as usize));
            }
        }
        Given::of(results)
    }

    fn debounce(&self) -> Option<Given> {
        let (items, mut late) = self.arrivals(true)?;
        let (span, mut taken, mut watermark) = (self.k.span(self.i), Vec::new(), i64::MIN);
        for item in items {
            match item {
                Record(event) if event.time <= watermark => late.push(event),
                Record(event) => taken.push(event),
                Watermark(time) => watermark = time,
            }
        }
        taken.sort_by_key(|event| (event.key, event.time));
        let bursts = taken.chunk_by(|a, b| a.key == b.key && b.time <= a.time + span);
        let results = bursts
            .map(|burst| burst[burst.len() - 1])
            .map(|last| self.k.result(self.i, last.key, last.time + span, if self.is_in_order { last.id } else { 0 }));
        Some(Given::of(results).with_late(late))
    }

    fn alarms(&self) -> Given {
        let (i, k) = (self.i, self.k);
        let (mut state, mut timers) = (Expiring::new(k.span(i)), BTreeSet::new());
        let (mut results, mut watermark) = (Vec::new(), i64::MIN);
        for &item in self.inputs[0].items.iter().chain(&[Watermark(i64::MAX)]) {
            match item {
                Record(event) => {
                    let seen = state.update(&event, |seen| mix(seen, event.id));
                    results.push(k.result(i, event.key, event.time, seen.wrapping_add(watermark as usize)));
                    match event.value {
                        -3 => _ = state.values.remove(&event.key),
                        ..0 => _ = timers.remove(&(alarm(&event), event.key)),
                        _ => _ = timers.insert((alarm(&event), event.key)),
                    }
                }
                Watermark(after) => {
                    watermark = after;
                    while let Some(&(time, key)) = timers.first().filter(|(time, _)| *time <= watermark) {
                        timers.pop_first();
                        state.values.retain(|&known, &mut (_, expires)| known != key || expires >= time);
                        results.push(k.result(i, key, time, state.values.get(&key).map_or(0, |&(seen, _)| seen)));
                        timers.extend((time % 3 == 0).then_some((time + 4, key)));
                    }
                    state.expire(watermark);
                }
            }
        }
        let side = state.values.iter().map(|(&key, &(seen, _))| k.result(i, key, 0, seen)).collect();
        Given { side, ..Given::of(results) }
    }

    /// Each record, with how many its key has had since it was last forgotten.
    fn counts_with_ttl(&self) -> impl Iterator<Item = (Event, usize)> {
        let mut state = Expiring::new(self.k.span(self.i));
        self.inputs[0].items.iter().filter_map(move |item| match *item {
            Record(event) => Some((event, state.update(&event, |count| count + 1))),
            Watermark(watermark) => {
                state.expire(watermark);
                None
            }
        })
    }

    fn interval_join(&self) -> Option<Given> {
        self.punctual()?;
        let (lower, upper) = self.k.interval(self.i);
        let mut right = self.inputs[1].records();
        right.sort_by_key(|event| (event.key, event.time));
        let place = |key, time| right.partition_point(|event| (event.key, event.time) < (key, time));
        let pairs = self.inputs[0].records().into_iter().flat_map(|a| {
            let partners = &right[place(a.key, a.time + lower)..place(a.key, a.time + upper + 1)];
            partners.iter().map(move |b| self.k.result(self.i, a.key, a.time.max(b.time), mix(a.id, b.id)))
        });
        Some(Given::of(pairs.take(MOST_RECORDS + 1)))
    }

    fn window_join(&self, kind: Window) -> Option<Given> {
        self.punctual()?;
        // A pair's result takes nothing from the values, so they can say which side a record is from.
        let sides = self.inputs.iter().zip(0..);
        let records = sides.flat_map(|(input, value)| input.records().into_iter().map(move |e| Event { value, ..e }));
        let windows = self.fire(kind, 0, by_time(records.collect())).fired;
        let pairs = windows.iter().flat_map(|window| {
            let side = move |side| window.events.iter().filter(move |event| event.value == side);
            let pair = move |a: &Event, b: &Event| self.k.result(self.i, a.key, window.end - 1, mix(a.id, b.id));
            side(0).flat_map(move |a| side(1).map(move |b| pair(a, b)))
        });
        Some(Given::of(pairs.take(MOST_RECORDS + 1)))
    }
}

/// Keyed state under a ttl: for each key its value, and when that expires.
struct Expiring {
    ttl: i64,
    values: BTreeMap<u32, (usize, i64)>,
}

impl Expiring {
    fn new(ttl: i64) -> Self {
        Self { ttl, values: BTreeMap::new() }
    }

    fn update(&mut self, event: &Event, change: impl Fn(usize) -> usize) -> usize {
        let live = self.values.get(&event.key).filter(|&&(_, expires)| expires > event.time);
        let (value, expires) = live.map_or((change(0), event.time), |&(value, expires)| (change(value), expires));
        self.values.insert(event.key, (value, expires.max(event.time + self.ttl)));
        value
    }

    /// The end of the input expires nothing.
    fn expire(&mut self, watermark: i64) {
        self.values.retain(|_, &mut (_, expires)| expires > watermark || watermark == i64::MAX);
    }
}

fn by_time(mut records: Vec<Event>) -> Vec<Item> {
    records.sort_by_key(|event| event.time);
    let items = records.into_iter().flat_map(|event| [Watermark(event.time - 1), Record(event)]);
    items.chain([Watermark(i64::MAX)]).collect()
}

fn grouped<K: Ord>(events: Vec<Event>, key: impl Fn(&Event) -> K) -> BTreeMap<K, Vec<Event>> {
    let mut groups = BTreeMap::<K, Vec<Event>>::new();
    events.into_iter().for_each(|event| groups.entry(key(&event)).or_default().push(event));
    groups
}

fn aggregated(aggregate: Aggregate, mut events: Vec<Event>) -> usize {
    match aggregate {
        Aggregate::Count => events.len(),
        Aggregate::Sum => events.iter().map(|event| event.value).sum::<i64>() as usize,
        Aggregate::Max => events.iter().map(|event| event.id).max().unwrap(),
        Aggregate::Top => {
            events.sort_by_key(|event| Reverse(event.id));
            in_order(&events[..events.len().min(3)])
        }
        Aggregate::Merged | Aggregate::ToVec => in_any_order(&events),
        Aggregate::Fold => in_order(&events),
    }
}
