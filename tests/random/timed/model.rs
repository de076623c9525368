//! What a timed job must give, worked out on one thread, one record at a time.
//!
//! - Where the manual promises the input's order, the model has the watermark after each record, and so knows every result.
//! - Elsewhere, an input without stragglers has no late record in any order. The model takes it in the order of its times.
//! - With stragglers in an unknown order, it is a race which of them are late. For a tumbling window, `debounce`
//!   or `in_time_order`, the model believes the job's side output as long as that has only stragglers, and the rest must
//!   give the results. Any other result is unknown, and is not compared.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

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

const HOUR: i64 = 3_600_000;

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
            EventTime | AdvancingEventTime => self.event_time(),
            Every => self.totals_so_far()?,
            Pattern => self.pattern()?,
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
            OuterIntervalJoin => {
                let (lower, upper) = k.interval(i);
                self.outer_join(
                    |time| time + lower..=time + upper,
                    [Some(upper.max(0)), Some((-lower).max(0))],
                    |time| time,
                )?
            }
            OuterJoinWithTtl => {
                self.outer_join(|time| time - k.span(i) + 1..=time + k.span(i) - 1, [Some(k.span(i)); 2], |time| time)?
            }
            LeftWindowJoin => {
                let (size, offset) = (k.span(i), k.offset(i, k.span(i)));
                let end = |time| release_time(time - offset, size) + offset;
                self.outer_join(|time| end(time) - size + 1..=end(time), [Some(0), None], end)?
            }
            AsOfJoin => self.as_of_join()?,
            InTimeOrder => self.in_time_order()?,
            DedupFor => self.dedup_for(),
            TopChanges => self.top_changes(),
            SortByKey => {
                let ids = crate::common::sorted(self.records().iter().map(|event| event.id).collect());
                Given::of(ids.into_iter().zip(1..).map(|(id, place)| k.result(i, 0, place, id)))
            }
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
            Window::Calendar => events::Shape::Sliding { size: HOUR, slide: HOUR, offset: 0 },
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

    fn totals_so_far(&self) -> Option<Given> {
        let (step, mut results) = (self.k.span(self.i), Vec::new());
        for ((key, last), events) in grouped(self.punctual()?, |e| (e.key, release_time(e.time, 3 * step))) {
            for time in [last - 2 * step, last - step, last] {
                let sum =
                    events.iter().filter(|event| event.time <= time).map(|event| event.value).reduce(|a, b| a + b);
                let start = last + 1 - 3 * step;
                results.extend(sum.map(|sum| self.k.result(self.i, key, time, mix(start as usize, sum as usize))));
            }
        }
        Some(Given::of(results))
    }

    fn pattern(&self) -> Option<Given> {
        let ((taken, late), span) = (self.sorted_and_late()?, self.k.span(self.i));
        let pairs = taken.iter().zip(taken.iter().skip(1));
        let found = pairs.filter(|(a, b)| a.key == b.key && a.value < 0 && b.value > 0 && b.time - a.time < span);
        Some(Given::of(found.map(|(a, b)| self.k.result(self.i, a.key, b.time, mix(a.id, b.id)))).with_late(late))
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

    /// The records that come before the watermark has reached them, by key and time, and the others.
    fn sorted_and_late(&self) -> Option<(Vec<Event>, Vec<Event>)> {
        let (items, mut late) = self.arrivals(true)?;
        let (mut taken, mut watermark) = (Vec::new(), i64::MIN);
        for item in items {
            match item {
                Record(event) if event.time <= watermark => late.push(event),
                Record(event) => taken.push(event),
                Watermark(time) => watermark = time,
            }
        }
        taken.sort_by_key(|event| (event.key, event.time));
        Some((taken, late))
    }

    fn in_time_order(&self) -> Option<Given> {
        let (taken, late) = self.sorted_and_late()?;
        let results = taken.chunk_by(|a, b| a.key == b.key).flat_map(|own| {
            own.iter().scan(0, |seen, event| {
                *seen = mix(*seen, if self.is_in_order { event.id } else { event.time as usize });
                Some(self.k.result(self.i, event.key, event.time, *seen))
            })
        });
        Some(Given::of(results).with_late(late))
    }

    fn dedup_for(&self) -> Given {
        let (span, mut passed, mut late, mut watermark) =
            (self.k.span(self.i), Vec::<Event>::new(), Vec::new(), i64::MIN);
        for &item in &self.inputs[0].items {
            match item {
                Record(event) if event.time + span <= watermark => late.push(event),
                Record(event) if passed.iter().any(|e| e.key == event.key && (e.time - event.time).abs() < span) => {}
                Record(event) => passed.push(event),
                Watermark(time) => watermark = time,
            }
        }
        Given::of(passed).with_late(late)
    }

    fn top_changes(&self) -> Given {
        let mut rankings = BTreeMap::<u32, Vec<Event>>::new();
        Given::of(self.records().into_iter().filter_map(|event| {
            let ranking = rankings.entry(event.key).or_default();
            let rank = ranking.iter().filter(|old| old.time / 16 >= event.time / 16).count();
            ranking.insert(rank, event);
            let displaced = ranking.split_off(ranking.len().min(3)).pop();
            (rank < 3).then(|| self.k.joined(self.i, Some(event), displaced, rank as i64))
        }))
    }

    fn debounce(&self) -> Option<Given> {
        let ((taken, late), span) = (self.sorted_and_late()?, self.k.span(self.i));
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

    /// `partners` gives the times of a left record's. Where a side has a `wait`, its lone records are given so long after
    /// their times. `timed` gives the time of a result from that, or from the later of a pair.
    fn outer_join(
        &self,
        partners: impl Fn(i64) -> RangeInclusive<i64>,
        waits: [Option<i64>; 2],
        timed: impl Fn(i64) -> i64,
    ) -> Option<Given> {
        self.punctual()?;
        let mut right = self.inputs[1].records();
        right.sort_by_key(|event| (event.key, event.time));
        let place = |key, time| right.partition_point(|event| (event.key, event.time) < (key, time));
        let (mut results, mut has_met) = (Vec::new(), vec![false; right.len()]);
        for a in self.inputs[0].records() {
            let found = place(a.key, *partners(a.time).start())..place(a.key, partners(a.time).end() + 1);
            results.extend(waits[0].filter(|_| found.is_empty()).map(|wait| (Some(a), None, a.time + wait)));
            results.extend(right[found.clone()].iter().map(|&b| (Some(a), Some(b), a.time.max(b.time))));
            has_met[found].fill(true);
            if results.len() > MOST_RECORDS {
                break;
            }
        }
        let lone = right.iter().zip(has_met).filter(|(_, has_met)| !has_met);
        results.extend(lone.filter_map(|(&b, _)| Some((None, Some(b), b.time + waits[1]?))));
        Some(Given::of(results.into_iter().map(|(a, b, time)| self.k.joined(self.i, a, b, timed(time)))))
    }

    fn as_of_join(&self) -> Option<Given> {
        self.punctual()?;
        let versions = BTreeSet::from_iter(self.inputs[1].records().iter().map(|event| (event.key, event.time)));
        Some(Given::of(self.inputs[0].records().into_iter().map(|a| {
            let version = versions.range((a.key, i64::MIN)..=(a.key, a.time)).next_back();
            self.k.result(self.i, a.key, a.time, mix(a.id, version.map_or(a.id, |&(_, time)| time as usize)))
        })))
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
        Aggregate::Last => events[events.len() - 1].id,
        Aggregate::Several => {
            let times = BTreeSet::from_iter(events.iter().map(|event| event.time));
            let values = BTreeSet::from_iter(events.iter().map(|event| event.value));
            let spread = times.last().unwrap() - times.first().unwrap();
            mix(mix(times.len(), values.len()), mix(spread as usize, aggregated(Aggregate::Max, events)))
        }
    }
}
