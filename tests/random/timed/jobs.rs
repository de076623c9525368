//! Generated: see `mod.rs`.

use dataflow::prelude::*;

use super::events::Event;
use super::knobs::{Label, alarm, in_any_order, in_order, mix, release_time, take_due};
use super::trial::{Job, Outputs, Run};

#[cfg(feature = "tokio")] fn job_0(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0));
        let s1 = s0 -> filter(|e| k.keeps(1, e));
        let s2 = #[parallelism(k.width(2))] read_jsonl::<Event>(k.folder(2)).block_size(k.block_size(2));
        let s3 = s2 -> #[shuffle] map(|e| k.map(3, e));
        let s4 = s3 -> #[parallelism(k.width(4))] filter(|e| k.keeps(4, e));
        let s5 = union(s1, s4);
        let s6 = s5 -> map_async(k.futures(6), |e| k.map_later(6, e));
        let s7 = s6 -> #[global] #[parallelism(k.width(7))] filter(|e| k.keeps(7, e));
        let s8 = s7 -> event_time(|e| k.time(e), millis(k.delay));
        let s9 = s8 -> key_by(|e| e.key.to_string()) -> #[side(side)] #[allowed_lateness(millis(k.lateness(9)))] window(tumbling(millis(k.span(9))).offset(millis(k.offset(9, k.span(9))))) -> count() -> map(|w, ctx| k.result(9, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s10 = s8 -> #[rescale] #[parallelism(k.width(10))] filter(|e| k.keeps(10, e));
        let s11 = connect(s8 -> key_by(|e| e.key), s10 -> key_by(|e| e.key)) -> #[drop_late] interval_join(millis(k.interval(11).0)..=millis(k.interval(11).1)) -> map(|(a, b), ctx| k.result(11, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let s12 = read_jsonl::<Event>(k.folder(12)).block_size(k.block_size(12)).unordered();
        let s13 = s12 -> map(|e| k.map(13, e));
        let s14 = generate(|subtask, subtasks| k.input(14).iter().copied().skip(subtask).step_by(subtasks));
        let s15 = union(s13, s14);
        let s16 = s15 -> #[parallelism(k.width(16))] event_time(|e| k.time(e), millis(k.delay));
        let s17 = s16 -> key_by(|e| e.id) -> #[parallelism(k.width(17))] dedup() -> map(|e| e);
        let s18 = s17 -> key_by(|e| e.key) -> #[side(side)] window(sliding(millis(k.span(18)), millis(k.slide(18))).offset(millis(k.offset(18, k.slide(18))))) -> sum(|e| e.value) -> map(|w, ctx| k.result(18, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s19 = s18 -> #[parallelism(k.width(19))] event_time(|e| k.time(e), millis(k.delay));
        let out_0 = s1 -> collect();
        let out_1 = s4 -> collect();
        let out_2 = s9 -> collect();
        let out_3 = s9.side -> collect();
        let out_4 = s11 -> collect();
        let out_5 = s18 -> collect();
        let out_6 = s18.side -> collect();
        let out_7 = s19 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6, out.out_7]))
}

fn job_1(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = elements(k.input(0).to_vec());
        let s1 = s0 -> event_time(|e| k.time(e), millis(k.delay));
        let s2 = s1 -> flat_map(|e| k.expand(2, e));
        let s3 = s2 -> key_by(|e| e.key.to_string()) -> #[side(side)] #[state(seen: usize = 0)] #[ttl(millis(k.span(3)))] process {
            record(e, ctx) => {
                *seen = mix(*seen, e.id);
                ctx.emit(k.result(3, e.key, ctx.timestamp(), seen.wrapping_add(ctx.watermark() as usize)));
                match e.value { -3 => ctx.clear_state(), ..0 => ctx.delete_timer(alarm(&e)), _ => ctx.set_timer(alarm(&e)) }
            }
            timer(time, ctx) => { ctx.emit(k.result(3, ctx.key().number(), ctx.timestamp(), *seen)); if time % 3 == 0 { ctx.set_timer(time + 4) } }
            end(ctx) => side.emit(k.result(3, ctx.key().number(), 0, *seen)),
        };
        let s4 = s2 -> key_by(|e| e.key) -> #[side(side)] window(session(millis(k.gap(4)))) -> max(|e| e.id) -> map(|w, ctx| k.result(4, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let s5 = connect(s4 -> key_by(|e| e.key.to_string()), s4 -> key_by(|e| e.key.to_string())) -> #[drop_late] window_join(tumbling(millis(k.span(5))).offset(millis(k.offset(5, k.span(5))))) -> map(|(a, b), ctx| k.result(5, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let out_0 = s3 -> collect();
        let out_1 = s3.side -> collect();
        let out_2 = s4 -> collect();
        let out_3 = s4.side -> collect();
        let out_4 = s5 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_2(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0)).unordered();
        let s1 = #[parallelism(k.width(1))] range(0..k.input(1).len()) -> map(|n| k.input(1)[n]);
        let s2 = union(s0, s1);
        let s3 = s2 -> event_time(|e| k.time(e), millis(k.delay));
        let s4 = s3 -> key_by(|e| e.key) -> #[side(side)] window(tumbling(millis(k.span(4))).offset(millis(k.offset(4, k.span(4))))) -> top(3, |e| e.id) -> map(|w, ctx| k.result(4, w.key.number(), ctx.timestamp(), mix(w.start as usize, in_order(&w.value))));
        let s5 = s4 -> event_time(|e| k.time(e), millis(k.delay));
        let s6 = s5 -> key_by(|e| e.key.to_string()) -> #[state(kept: Vec<Event> = Vec::new())] process {
            record(e, ctx) => { kept.push(if ctx.timestamp() > ctx.watermark() { e } else { Event { id: 0, ..e } }); ctx.set_timer(release_time(e.time, k.span(6))) }
            timer(time, ctx) => { ctx.emit(k.result(6, ctx.key().number(), time, take_due(kept, time))); if kept.is_empty() { ctx.clear_state() } }
        };
        let s7 = s5 -> #[parallelism(k.width(7))] map(|e| k.map(7, e));
        let s8 = s7 -> key_by(|e| e.key) -> #[side(side)] window(sliding(millis(k.span(8)), millis(k.slide(8))).offset(millis(k.offset(8, k.slide(8))))) -> aggregate(0_usize, |sum, e| sum.wrapping_add(e.id), |a, b| a.wrapping_add(b)) -> map(|w, ctx| k.result(8, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let out_0 = s2 -> collect();
        let out_1 = s4 -> collect();
        let out_2 = s4.side -> collect();
        let out_3 = s6 -> collect();
        let out_4 = s8 -> collect();
        let out_5 = s8.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

#[cfg(feature = "tokio")] fn job_3(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = #[parallelism(1)] read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0)).follow();
        let s1 = s0 -> #[parallelism(k.width(1))] map_async_unordered(k.futures(1), |e| k.map_later(1, e));
        let s2 = #[parallelism(1)] read_jsonl::<Event>(k.folder(2)).block_size(k.block_size(2)).follow();
        let s3 = s2 -> map_async(k.futures(3), |e| k.map_later(3, e));
        let s4 = union(s1, s3);
        let s5 = s4 -> #[shuffle] map_async(k.futures(5), |e| k.map_later(5, e));
        let s6 = s5 -> event_time(|e| k.time(e), millis(k.delay));
        let s7 = s6 -> key_by(|e| e.key) -> #[parallelism(k.width(7))] window(tumbling_count(k.span(7) as usize)) -> sum(|_| 1_i64) -> map(|(key, sum)| k.result(7, key.number(), 0, sum as usize));
        let s8 = #[parallelism(1)] read_jsonl::<Event>(k.folder(8)).block_size(k.block_size(8)).follow();
        let s9 = s8 -> #[parallelism(k.width(9))] event_time(|e| k.time(e), millis(k.delay));
        let s10 = s9 -> key_by(|e| e.key.to_string()) -> #[parallelism(k.width(10))] #[side(side)] window(session(millis(k.gap(10)))) -> to_vec() -> map(|w, ctx| k.result(10, w.key.number(), ctx.timestamp(), mix(w.start as usize, in_any_order(&w.value))));
        let s11 = #[parallelism(k.width(11))] read_jsonl::<Event>(k.folder(11)).block_size(k.block_size(11)).follow();
        let s12 = s11 -> #[shuffle] filter(|e| k.keeps(12, e));
        let s13 = s12 -> event_time(|e| k.time(e), millis(k.delay));
        let s14 = s13 -> filter(|e| k.keeps(14, e));
        let s15 = #[parallelism(1)] read_jsonl::<Event>(k.folder(15)).block_size(k.block_size(15)).follow();
        let s16 = #[parallelism(1)] read_jsonl::<Event>(k.folder(16)).block_size(k.block_size(16)).follow();
        let s17 = s16 -> map_async(k.futures(17), |e| k.map_later(17, e));
        let s18 = union(s15, s17);
        let s19 = s18 -> filter(|e| k.keeps(19, e));
        let s20 = s19 -> event_time(|e| k.time(e), millis(k.delay));
        let s21 = s20 -> key_by(|e| e.id) -> dedup() -> map(|e| e);
        let s22 = union(s14, s21);
        let s23 = s22 -> key_by(|e| e.key) -> #[side(side)] debounce(millis(k.span(23))) -> map(|e, ctx| k.result(23, e.key, ctx.timestamp(), 0));
        let out_0 = s0 -> collect();
        let out_1 = s7 -> collect();
        let out_2 = s10 -> collect();
        let out_3 = s10.side -> collect();
        let out_4 = s23 -> collect();
        let out_5 = s23.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

fn job_4(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0));
        let s1 = s0 -> filter(|e| k.keeps(1, e));
        let s2 = s1 -> event_time(|e| k.time(e), millis(k.delay));
        let s3 = s2 -> key_by(|e| e.key) -> #[drop_late] window(tumbling(millis(k.span(3))).offset(millis(k.offset(3, k.span(3))))) -> fold(0, |seen, e| mix(seen, e.id)) -> map(|w, ctx| k.result(3, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let s4 = #[parallelism(k.width(4))] read_jsonl::<Event>(k.folder(4)).block_size(k.block_size(4));
        let s5 = s4 -> event_time(|e| k.time(e), millis(k.delay));
        let s6 = s5 -> #[parallelism(k.width(6))] flat_map(|e| k.expand(6, e));
        let s7 = s6 -> key_by(|e| e.key) -> #[parallelism(k.width(7))] #[ttl(millis(k.span(7)))] count() -> map(|(key, count), ctx| k.result(7, key.number(), ctx.timestamp(), count as usize));
        let s8 = s2 -> key_by(|e| e.key) -> #[drop_late] #[allowed_lateness(millis(k.lateness(8)))] window(sliding(millis(k.span(8)), millis(k.slide(8))).offset(millis(k.offset(8, k.slide(8))))) -> count() -> map(|w, ctx| k.result(8, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let out_0 = s3 -> collect();
        let out_1 = s7 -> collect();
        let out_2 = s8 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_5(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0));
        let s1 = s0 -> #[shuffle] map(|e| k.map(1, e));
        let s2 = s1 -> event_time(|e| k.time(e), millis(k.delay));
        let s3 = s2 -> flat_map(|e| k.expand(3, e));
        let s4 = s3 -> #[parallelism(k.width(4))] map(|e| k.map(4, e));
        let s5 = connect(s3 -> key_by(|e| e.key), s4 -> key_by(|e| e.key)) -> #[drop_late] window_join(sliding(millis(k.span(5)), millis(k.slide(5))).offset(millis(k.offset(5, k.slide(5))))) -> map(|(a, b), ctx| k.result(5, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let s6 = s5 -> filter(|e| e.time % 2 == 0);
        let s7 = s6 -> key_by(|e| e.key) -> #[side(side)] window(session(millis(k.gap(7)))) -> sum(|e| e.value) -> map(|w, ctx| k.result(7, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s8 = s3 -> key_by(|e| e.key.to_string()) -> window(sliding_count(k.span(8) as usize, k.slide(8) as usize)) -> sum(|_| 1_i64) -> map(|(key, sum)| k.result(8, key.number(), 0, sum as usize));
        let out_0 = s1 -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s7 -> collect();
        let out_3 = s7.side -> collect();
        let out_4 = s8 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

#[cfg(feature = "tokio")] fn job_6(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = #[parallelism(1)] read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0)).watch();
        let s1 = s0 -> #[parallelism(k.width(1))] event_time(|e| k.time(e), millis(k.delay));
        let s2 = s1 -> map_async(k.futures(2), |e| k.map_later(2, e));
        let s3 = s2 -> #[parallelism(k.width(3))] map(|e| k.map(3, e));
        let s4 = s3 -> key_by(|e| e.key) -> #[parallelism(k.width(4))] #[side(side)] #[allowed_lateness(millis(k.lateness(4)))] window(tumbling(millis(k.span(4))).offset(millis(k.offset(4, k.span(4))))) -> max(|e| e.id) -> map(|w, ctx| k.result(4, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let s5 = #[parallelism(1)] read_jsonl::<Event>(k.folder(5)).block_size(k.block_size(5)).watch();
        let s6 = read_csv::<Event>(k.folder(6)).block_size(k.block_size(6)).watch();
        let s7 = union(s5, s6);
        let s8 = s7 -> #[rescale] map_async(k.futures(8), |e| k.map_later(8, e));
        let s9 = s8 -> #[parallelism(k.width(9))] event_time(|e| k.time(e), millis(k.delay));
        let s10 = connect(s9 -> key_by(|e| e.key), s4 -> key_by(|e| e.key)) -> #[parallelism(k.width(10))] #[drop_late] interval_join(millis(k.interval(10).0)..=millis(k.interval(10).1)) -> map(|(a, b), ctx| k.result(10, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let s11 = s3 -> #[parallelism(k.width(11))] filter(|e| k.keeps(11, e));
        let s12 = s11 -> key_by(|e| e.id) -> dedup() -> map(|e| e);
        let s13 = s12 -> key_by(|e| e.key) -> #[side(side)] #[allowed_lateness(millis(k.lateness(13)))] window(sliding(millis(k.span(13)), millis(k.slide(13))).offset(millis(k.offset(13, k.slide(13))))) -> top(3, |e| e.id) -> map(|w, ctx| k.result(13, w.key.number(), ctx.timestamp(), mix(w.start as usize, in_order(&w.value))));
        let out_0 = s4 -> collect();
        let out_1 = s4.side -> collect();
        let out_2 = s7 -> collect();
        let out_3 = s10 -> collect();
        let out_4 = s13 -> collect();
        let out_5 = s13.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

#[cfg(feature = "tokio")] fn job_7(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0));
        let s1 = s0 -> event_time(|e| k.time(e), millis(k.delay));
        let s2 = s1 -> #[parallelism(k.width(2))] map(|e| k.map(2, e));
        let s3 = s2 -> key_by(|e| e.key.to_string()) -> #[ttl(millis(k.span(3)))] dedup();
        let s4 = read_jsonl::<Event>(k.folder(4)).block_size(k.block_size(4)).unordered();
        let s5 = s4 -> #[parallelism(k.width(5))] map_async_unordered(k.futures(5), |e| k.map_later(5, e));
        let s6 = s5 -> #[shuffle] map(|e| k.map(6, e));
        let s7 = #[parallelism(k.width(7))] read_csv::<Event>(k.folder(7)).block_size(k.block_size(7));
        let s8 = union(s6, s7);
        let s9 = s8 -> event_time(|e| k.time(e), millis(k.delay));
        let s10 = s9 -> filter(|e| e.time % 2 == 0);
        let s11 = s10 -> key_by(|e| e.key) -> #[side(side)] #[allowed_lateness(millis(k.lateness(11)))] window(session(millis(k.gap(11)))) -> aggregate(0_usize, |sum, e| sum.wrapping_add(e.id), |a, b| a.wrapping_add(b)) -> map(|w, ctx| k.result(11, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let s12 = union(s2, s11);
        let s13 = s12 -> key_by(|e| e.key) -> #[state(kept: Vec<Event> = Vec::new())] process {
            record(e, ctx) => { kept.push(if ctx.timestamp() > ctx.watermark() { e } else { Event { id: 0, ..e } }); ctx.set_timer(release_time(e.time, k.span(13))) }
            timer(time, ctx) => { ctx.emit(k.result(13, ctx.key().number(), time, take_due(kept, time))); if kept.is_empty() { ctx.clear_state() } }
        };
        let out_0 = s3 -> collect();
        let out_1 = s11 -> collect();
        let out_2 = s11.side -> collect();
        let out_3 = s13 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

#[cfg(feature = "tokio")] fn job_8(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0));
        let s1 = s0 -> event_time(|e| k.time(e), millis(k.delay));
        let s2 = s1 -> #[side(side)] #[allowed_lateness(millis(k.lateness(2)))] window_all(tumbling(millis(k.span(2))).offset(millis(k.offset(2, k.span(2))))) -> to_vec() -> map(|w, ctx| k.result(2, 0, ctx.timestamp(), mix(w.start as usize, in_any_order(&w.value))));
        let s3 = s1 -> map_async_unordered(k.futures(3), |e| k.map_later(3, e));
        let s4 = s2 -> filter(|e| e.time % 2 == 0);
        let s5 = s3 -> filter(|e| e.time % 2 == 0);
        let s6 = connect(s4 -> key_by(|e| e.key), s5 -> key_by(|e| e.key)) -> #[parallelism(k.width(6))] #[drop_late] window_join(session(millis(k.gap(6)))) -> map(|(a, b), ctx| k.result(6, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let s7 = elements(k.input(7).to_vec());
        let s8 = s7 -> flat_map(|e| k.expand(8, e));
        let s9 = s8 -> event_time(|e| k.time(e), millis(k.delay));
        let s10 = s9 -> filter(|e| k.keeps(10, e));
        let s11 = s10 -> key_by(|e| e.key.to_string()) -> #[side(side)] window(sliding(millis(k.span(11)), millis(k.slide(11))).offset(millis(k.offset(11, k.slide(11))))) -> fold(0, |seen, e| mix(seen, e.id)) -> map(|w, ctx| k.result(11, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let out_0 = s2 -> collect();
        let out_1 = s2.side -> collect();
        let out_2 = s6 -> collect();
        let out_3 = s11 -> collect();
        let out_4 = s11.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_9(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = elements(k.input(0).to_vec());
        let s1 = s0 -> #[parallelism(k.width(1))] event_time(|e| k.time(e), millis(k.delay));
        let s2 = s1 -> map(|e| k.map(2, e));
        let s3 = s2 -> #[parallelism(k.width(3))] filter(|e| k.keeps(3, e));
        let s4 = s3 -> key_by(|e| e.key) -> window(until_end()) -> sum(|e| e.value) -> map(|(key, sum)| k.result(4, key.number(), 0, sum as usize));
        let s5 = s3 -> key_by(|e| e.key.to_string()) -> #[parallelism(k.width(5))] #[side(side)] window(session(millis(k.gap(5)))) -> count() -> map(|w, ctx| k.result(5, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s6 = s3 -> key_by(|e| (e.key, e.time.div_euclid(k.span(6)))) -> #[ttl(millis(k.span(6)))] count() -> map(|((key, period), count)| k.result(6, key, period, count as usize));
        let out_0 = s4 -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s5.side -> collect();
        let out_3 = s6 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_10(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0));
        let s1 = s0 -> event_time(|e| k.time(e), millis(k.delay));
        let s2 = s1 -> key_by(|e| e.key.to_string()) -> #[parallelism(k.width(2))] #[side(side)] #[allowed_lateness(millis(k.lateness(2)))] window(tumbling(millis(k.span(2))).offset(millis(k.offset(2, k.span(2))))) -> sum(|e| e.value) -> map(|w, ctx| k.result(2, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s3 = connect(s1 -> key_by(|e| e.key), s1 -> key_by(|e| e.key)) -> #[drop_late] interval_join(millis(k.interval(3).0)..=millis(k.interval(3).1)) -> map(|(a, b), ctx| k.result(3, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let s4 = read_jsonl::<Event>(k.folder(4)).block_size(k.block_size(4));
        let s5 = s4 -> filter(|e| k.keeps(5, e));
        let s6 = s5 -> event_time(|e| k.time(e), millis(k.delay));
        let s7 = s6 -> key_by(|e| e.key) -> #[parallelism(k.width(7))] #[side(side)] #[allowed_lateness(millis(k.lateness(7)))] window(sliding(millis(k.span(7)), millis(k.slide(7))).offset(millis(k.offset(7, k.slide(7))))) -> max(|e| e.id) -> map(|w, ctx| k.result(7, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let out_0 = s2 -> collect();
        let out_1 = s2.side -> collect();
        let out_2 = s3 -> collect();
        let out_3 = s7 -> collect();
        let out_4 = s7.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

#[cfg(feature = "tokio")] fn job_11(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0));
        let s1 = s0 -> event_time(|e| k.time(e), millis(k.delay));
        let s2 = s1 -> filter(|e| k.keeps(2, e));
        let s3 = s2 -> key_by(|e| e.key) -> #[side(side)] #[state(seen: usize = 0)] #[ttl(millis(k.span(3)))] process {
            record(e, ctx) => {
                *seen = mix(*seen, e.id);
                ctx.emit(k.result(3, e.key, ctx.timestamp(), seen.wrapping_add(ctx.watermark() as usize)));
                match e.value { -3 => ctx.clear_state(), ..0 => ctx.delete_timer(alarm(&e)), _ => ctx.set_timer(alarm(&e)) }
            }
            timer(time, ctx) => { ctx.emit(k.result(3, ctx.key().number(), ctx.timestamp(), *seen)); if time % 3 == 0 { ctx.set_timer(time + 4) } }
            end(ctx) => side.emit(k.result(3, ctx.key().number(), 0, *seen)),
        };
        let s4 = s2 -> key_by(|e| e.key.to_string()) -> #[parallelism(k.width(4))] #[drop_late] window(session(millis(k.gap(4)))) -> top(3, |e| e.id) -> map(|w, ctx| k.result(4, w.key.number(), ctx.timestamp(), mix(w.start as usize, in_order(&w.value))));
        let s5 = s4 -> #[global] map_async(k.futures(5), |e| k.map_later(5, e));
        let s6 = s5 -> event_time(|e| k.time(e), millis(k.delay));
        let s7 = connect(s6 -> key_by(|e| e.key), s6 -> key_by(|e| e.key)) -> #[drop_late] window_join(tumbling(millis(k.span(7))).offset(millis(k.offset(7, k.span(7))))) -> map(|(a, b), ctx| k.result(7, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let out_0 = s3 -> collect();
        let out_1 = s3.side -> collect();
        let out_2 = s4 -> collect();
        let out_3 = s7 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_12(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_csv::<Event>(k.folder(0)).block_size(k.block_size(0));
        let s1 = range(0..k.input(1).len()) -> map(|n| k.input(1)[n]);
        let s2 = s1 -> #[shuffle] filter(|e| k.keeps(2, e));
        let s3 = s2 -> key_by(|e| e.id) -> dedup() -> map(|e| e);
        let s4 = union(s0, s3);
        let s5 = s4 -> map(|e| k.map(5, e));
        let s6 = s5 -> event_time(|e| k.time(e), millis(k.delay));
        let s7 = s6 -> #[rescale] map(|e| k.map(7, e));
        let s8 = elements(k.input(8).to_vec());
        let s9 = read_csv::<Event>(k.folder(9)).block_size(k.block_size(9));
        let s10 = s9 -> #[shuffle] #[parallelism(k.width(10))] filter(|e| k.keeps(10, e));
        let s11 = s10 -> #[global] filter(|e| k.keeps(11, e));
        let s12 = union(s8, s11);
        let s13 = s12 -> event_time(|e| k.time(e), millis(k.delay));
        let s14 = union(s7, s13);
        let s15 = s14 -> key_by(|e| e.key) -> #[side(side)] window(tumbling(millis(k.span(15))).offset(millis(k.offset(15, k.span(15))))) -> aggregate(0_usize, |sum, e| sum.wrapping_add(e.id), |a, b| a.wrapping_add(b)) -> map(|w, ctx| k.result(15, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let s16 = s15 -> event_time(|e| k.time(e), millis(k.delay));
        let s17 = elements(k.input(17).to_vec());
        let s18 = s17 -> #[parallelism(k.width(18))] event_time(|e| k.time(e), millis(k.delay));
        let s19 = s18 -> key_by(|e| e.key.to_string()) -> #[parallelism(k.width(19))] #[state(kept: Vec<Event> = Vec::new())] process {
            record(e, ctx) => { kept.push(if ctx.timestamp() > ctx.watermark() { e } else { Event { id: 0, ..e } }); ctx.set_timer(release_time(e.time, k.span(19))) }
            timer(time, ctx) => { ctx.emit(k.result(19, ctx.key().number(), time, take_due(kept, time))); if kept.is_empty() { ctx.clear_state() } }
        };
        let s20 = read_jsonl::<Event>(k.folder(20)).block_size(k.block_size(20));
        let s21 = s20 -> filter(|e| k.keeps(21, e));
        let s22 = #[parallelism(k.width(22))] read_jsonl::<Event>(k.folder(22)).block_size(k.block_size(22));
        let s23 = s22 -> filter(|e| k.keeps(23, e));
        let s24 = union(s21, s23);
        let s25 = s24 -> #[parallelism(k.width(25))] event_time(|e| k.time(e), millis(k.delay));
        let s26 = s25 -> #[rebalance] flat_map(|e| k.expand(26, e));
        let s27 = s26 -> key_by(|e| e.key.to_string()) -> #[side(side)] window(sliding(millis(k.span(27)), millis(k.slide(27))).offset(millis(k.offset(27, k.slide(27))))) -> to_vec() -> map(|w, ctx| k.result(27, w.key.number(), ctx.timestamp(), mix(w.start as usize, in_any_order(&w.value))));
        let out_0 = s10 -> collect();
        let out_1 = s15 -> collect();
        let out_2 = s15.side -> collect();
        let out_3 = s16 -> collect();
        let out_4 = s19 -> collect();
        let out_5 = s20 -> collect();
        let out_6 = s27 -> collect();
        let out_7 = s27.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6, out.out_7]))
}

fn job_13(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = elements(k.input(0).to_vec());
        let s1 = #[parallelism(k.width(1))] read_jsonl::<Event>(k.folder(1)).block_size(k.block_size(1));
        let s2 = s1 -> key_by(|e| e.id) -> dedup() -> map(|e| e);
        let s3 = s2 -> map(|e| k.map(3, e));
        let s4 = union(s0, s3);
        let s5 = s4 -> event_time(|e| k.time(e), millis(k.delay));
        let s6 = s5 -> key_by(|e| e.key) -> window(tumbling_count(k.span(6) as usize)) -> sum(|_| 1_i64) -> map(|(key, sum)| k.result(6, key.number(), 0, sum as usize));
        let s7 = s5 -> #[parallelism(k.width(7))] map(|e| k.map(7, e));
        let s8 = s7 -> filter(|e| e.time % 2 == 0);
        let s9 = s8 -> key_by(|e| e.key) -> #[side(side)] #[allowed_lateness(millis(k.lateness(9)))] window(session(millis(k.gap(9)))) -> sum(|e| e.value) -> map(|w, ctx| k.result(9, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s10 = s5 -> key_by(|e| e.key.to_string()) -> #[side(side)] debounce(millis(k.span(10))) -> map(|e, ctx| k.result(10, e.key, ctx.timestamp(), 0));
        let out_0 = s6 -> collect();
        let out_1 = s9 -> collect();
        let out_2 = s9.side -> collect();
        let out_3 = s10 -> collect();
        let out_4 = s10.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

#[cfg(feature = "tokio")] fn job_14(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0)).follow();
        let s1 = s0 -> #[parallelism(k.width(1))] flat_map(|e| k.expand(1, e));
        let s2 = s1 -> #[parallelism(k.width(2))] filter(|e| k.keeps(2, e));
        let s3 = s2 -> event_time(|e| k.time(e), millis(k.delay));
        let s4 = s3 -> #[global] map_async_unordered(k.futures(4), |e| k.map_later(4, e));
        let s5 = s4 -> #[side(side)] #[allowed_lateness(millis(k.lateness(5)))] window_all(tumbling(millis(k.span(5))).offset(millis(k.offset(5, k.span(5))))) -> count() -> map(|w, ctx| k.result(5, 0, ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s6 = #[parallelism(1)] read_jsonl::<Event>(k.folder(6)).block_size(k.block_size(6)).follow();
        let s7 = s6 -> filter(|e| k.keeps(7, e));
        let s8 = s7 -> event_time(|e| k.time(e), millis(k.delay));
        let s9 = s8 -> key_by(|e| e.key) -> #[ttl(millis(k.span(9)))] count() -> map(|(key, count), ctx| k.result(9, key.number(), ctx.timestamp(), count as usize));
        let s10 = s5 -> key_by(|e| e.key) -> #[side(side)] window(sliding(millis(k.span(10)), millis(k.slide(10))).offset(millis(k.offset(10, k.slide(10))))) -> sum(|e| e.value) -> map(|w, ctx| k.result(10, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let out_0 = s5 -> collect();
        let out_1 = s5.side -> collect();
        let out_2 = s9 -> collect();
        let out_3 = s10 -> collect();
        let out_4 = s10.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_15(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        let s0 = elements(k.input(0).to_vec());
        let s1 = s0 -> event_time(|e| k.time(e), millis(k.delay));
        let s2 = connect(s1 -> key_by(|e| e.key), s1 -> key_by(|e| e.key)) -> #[drop_late] window_join(sliding(millis(k.span(2)), millis(k.slide(2))).offset(millis(k.offset(2, k.slide(2))))) -> map(|(a, b), ctx| k.result(2, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let s3 = s2 -> filter(|e| e.time % 2 == 0);
        let s4 = s3 -> key_by(|e| e.key) -> #[drop_late] window(session(millis(k.gap(4)))) -> max(|e| e.id) -> map(|w, ctx| k.result(4, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let s5 = elements(k.input(5).to_vec());
        let s6 = s5 -> filter(|e| k.keeps(6, e));
        let s7 = s6 -> event_time(|e| k.time(e), millis(k.delay));
        let s8 = s7 -> #[parallelism(k.width(8))] map(|e| k.map(8, e));
        let s9 = union(s2, s8);
        let s10 = s9 -> key_by(|e| e.key.to_string()) -> window(sliding_count(k.span(10) as usize, k.slide(10) as usize)) -> sum(|_| 1_i64) -> map(|(key, sum)| k.result(10, key.number(), 0, sum as usize));
        let out_0 = s2 -> collect();
        let out_1 = s4 -> collect();
        let out_2 = s10 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

#[cfg(feature = "tokio")] fn job_16(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = elements(k.input(0).to_vec());
        let s1 = s0 -> #[parallelism(k.width(1))] map_async(k.futures(1), |e| k.map_later(1, e));
        let s2 = s1 -> event_time(|e| k.time(e), millis(k.delay));
        let s3 = s2 -> filter(|e| k.keeps(3, e));
        let s4 = s3 -> key_by(|e| e.key.to_string()) -> #[parallelism(k.width(4))] #[side(side)] window(tumbling(millis(k.span(4))).offset(millis(k.offset(4, k.span(4))))) -> top(3, |e| e.id) -> map(|w, ctx| k.result(4, w.key.number(), ctx.timestamp(), mix(w.start as usize, in_order(&w.value))));
        let s5 = s4 -> flat_map(|e| k.expand(5, e));
        let s6 = s5 -> #[parallelism(k.width(6))] event_time(|e| k.time(e), millis(k.delay));
        let s7 = read_jsonl::<Event>(k.folder(7)).block_size(k.block_size(7));
        let s8 = generate(|subtask, subtasks| k.input(8).iter().copied().skip(subtask).step_by(subtasks));
        let s9 = s8 -> #[parallelism(k.width(9))] map_async(k.futures(9), |e| k.map_later(9, e));
        let s10 = union(s7, s9);
        let s11 = s10 -> event_time(|e| k.time(e), millis(k.delay));
        let s12 = connect(s6 -> key_by(|e| e.key), s11 -> key_by(|e| e.key)) -> #[drop_late] interval_join(millis(k.interval(12).0)..=millis(k.interval(12).1)) -> map(|(a, b), ctx| k.result(12, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let s13 = #[parallelism(k.width(13))] read_jsonl::<Event>(k.folder(13)).block_size(k.block_size(13));
        let s14 = s13 -> filter(|e| k.keeps(14, e));
        let s15 = s14 -> map(|e| k.map(15, e));
        let s16 = s15 -> #[parallelism(k.width(16))] event_time(|e| k.time(e), millis(k.delay));
        let s17 = union(s12, s16);
        let s18 = s17 -> key_by(|e| e.key) -> #[parallelism(k.width(18))] #[side(side)] #[allowed_lateness(millis(k.lateness(18)))] window(sliding(millis(k.span(18)), millis(k.slide(18))).offset(millis(k.offset(18, k.slide(18))))) -> aggregate(0_usize, |sum, e| sum.wrapping_add(e.id), |a, b| a.wrapping_add(b)) -> map(|w, ctx| k.result(18, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let out_0 = s1 -> collect();
        let out_1 = s2 -> collect();
        let out_2 = s4 -> collect();
        let out_3 = s4.side -> collect();
        let out_4 = s6 -> collect();
        let out_5 = s12 -> collect();
        let out_6 = s18 -> collect();
        let out_7 = s18.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6, out.out_7]))
}

fn job_17(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = #[parallelism(1)] read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0)).watch();
        let s1 = s0 -> event_time(|e| k.time(e), millis(k.delay));
        let s2 = s1 -> key_by(|e| e.key) -> #[ttl(millis(k.span(2)))] dedup();
        let s3 = s1 -> key_by(|e| e.key) -> #[drop_late] window(session(millis(k.gap(3)))) -> to_vec() -> map(|w, ctx| k.result(3, w.key.number(), ctx.timestamp(), mix(w.start as usize, in_any_order(&w.value))));
        let s4 = #[parallelism(1)] read_jsonl::<Event>(k.folder(4)).block_size(k.block_size(4)).watch();
        let s5 = read_jsonl::<Event>(k.folder(5)).block_size(k.block_size(5)).watch();
        let s6 = union(s4, s5);
        let s7 = s6 -> #[parallelism(k.width(7))] event_time(|e| k.time(e), millis(k.delay));
        let s8 = s7 -> flat_map(|e| k.expand(8, e));
        let s9 = s8 -> filter(|e| k.keeps(9, e));
        let s10 = s9 -> key_by(|e| e.key) -> #[state(kept: Vec<Event> = Vec::new())] process {
            record(e, ctx) => { kept.push(if ctx.timestamp() > ctx.watermark() { e } else { Event { id: 0, ..e } }); ctx.set_timer(release_time(e.time, k.span(10))) }
            timer(time, ctx) => { ctx.emit(k.result(10, ctx.key().number(), time, take_due(kept, time))); if kept.is_empty() { ctx.clear_state() } }
        };
        let out_0 = s2 -> collect();
        let out_1 = s3 -> collect();
        let out_2 = s10 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_18(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = elements(k.input(0).to_vec());
        let s1 = s0 -> filter(|e| k.keeps(1, e));
        let s2 = s1 -> event_time(|e| k.time(e), millis(k.delay));
        let s3 = s2 -> map(|e| k.map(3, e));
        let s4 = s3 -> key_by(|e| e.key) -> #[drop_late] window(tumbling(millis(k.span(4))).offset(millis(k.offset(4, k.span(4))))) -> fold(0, |seen, e| mix(seen, e.id)) -> map(|w, ctx| k.result(4, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value)));
        let s5 = range(0..k.input(5).len()) -> map(|n| k.input(5)[n]);
        let s6 = s5 -> #[parallelism(k.width(6))] event_time(|e| k.time(e), millis(k.delay));
        let s7 = s6 -> map(|e| k.map(7, e));
        let s8 = s7 -> flat_map(|e| k.expand(8, e));
        let s9 = s4 -> filter(|e| e.time % 2 == 0);
        let s10 = s8 -> #[parallelism(k.width(10))] filter(|e| e.time % 2 == 0);
        let s11 = connect(s9 -> key_by(|e| e.key.to_string()), s10 -> key_by(|e| e.key.to_string())) -> #[drop_late] window_join(session(millis(k.gap(11)))) -> map(|(a, b), ctx| k.result(11, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let s12 = s3 -> key_by(|e| e.key) -> #[parallelism(k.width(12))] #[drop_late] #[allowed_lateness(millis(k.lateness(12)))] window(sliding(millis(k.span(12)), millis(k.slide(12))).offset(millis(k.offset(12, k.slide(12))))) -> count() -> map(|w, ctx| k.result(12, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let out_0 = s4 -> collect();
        let out_1 = s11 -> collect();
        let out_2 = s12 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_19(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = elements(k.input(0).to_vec());
        let s1 = s0 -> event_time(|e| k.time(e), millis(k.delay));
        let s2 = s1 -> key_by(|e| e.key.to_string()) -> #[parallelism(k.width(2))] window(until_end()) -> sum(|e| e.value) -> map(|(key, sum)| k.result(2, key.number(), 0, sum as usize));
        let s3 = union(s1, s1);
        let s4 = s3 -> filter(|e| e.time % 2 == 0);
        let s5 = s4 -> key_by(|e| e.key.to_string()) -> #[side(side)] window(session(millis(k.gap(5)))) -> sum(|e| e.value) -> map(|w, ctx| k.result(5, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s6 = s5 -> flat_map(|e| k.expand(6, e));
        let s7 = s6 -> event_time(|e| k.time(e), millis(k.delay));
        let s8 = s7 -> key_by(|e| (e.key, e.time.div_euclid(k.span(8)))) -> #[ttl(millis(k.span(8)))] count() -> map(|((key, period), count)| k.result(8, key, period, count as usize));
        let out_0 = s2 -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s5.side -> collect();
        let out_3 = s8 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

#[cfg(feature = "tokio")] fn job_20(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0));
        let s1 = read_jsonl::<Event>(k.folder(1)).block_size(k.block_size(1)).unordered();
        let s2 = union(s0, s1);
        let s3 = s2 -> #[rescale] map_async(k.futures(3), |e| k.map_later(3, e));
        let s4 = s3 -> event_time(|e| k.time(e), millis(k.delay));
        let s5 = s4 -> key_by(|e| e.key) -> #[side(side)] in_time_order() -> #[state(seen: usize = 0)] map(|e, ctx| { *seen = mix(*seen, e.time as usize); k.result(5, ctx.key().number(), ctx.timestamp(), *seen) });
        let s6 = elements(k.input(6).to_vec());
        let s7 = s6 -> event_time(|e| k.time(e), millis(k.delay));
        let s8 = s7 -> map(|e| k.map(8, e));
        let s9 = connect(s8 -> key_by(|e| e.key), s8 -> key_by(|e| e.key)) -> #[drop_late] interval_join(millis(k.interval(9).0)..=millis(k.interval(9).1)).outer() -> map(|(a, b), ctx| k.joined(9, a, b, ctx.timestamp()));
        let s10 = read_jsonl::<Event>(k.folder(10)).block_size(k.block_size(10));
        let s11 = s10 -> event_time(|e| k.time(e), millis(k.delay));
        let s12 = s11 -> key_by(|e| e.key.to_string()) -> #[side(side)] window(tumbling(millis(k.span(12))).offset(millis(k.offset(12, k.span(12))))) -> (count_distinct(|e| e.time), approx_distinct(|e| e.value), quantiles([0.0, 1.0], |e| e.time), max_by_key(|e| e.id)) -> map(|w, ctx| k.result(12, w.key.number(), ctx.timestamp(), mix(w.start as usize, mix(mix(w.value.0 as usize, w.value.1 as usize), mix((w.value.2[1] - w.value.2[0]) as usize, w.value.3.id)))));
        let s13 = s12 -> event_time(|e| k.time(e), millis(k.delay));
        let out_0 = s4 -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s5.side -> collect();
        let out_3 = s9 -> collect();
        let out_4 = s12 -> collect();
        let out_5 = s12.side -> collect();
        let out_6 = s13 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6]))
}

#[cfg(feature = "tokio")] fn job_21(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = range(0..k.input(0).len()) -> map(|n| k.input(0)[n]);
        let s1 = s0 -> map_async(k.futures(1), |e| k.map_later(1, e));
        let s2 = read_csv::<Event>(k.folder(2)).block_size(k.block_size(2));
        let s3 = union(s1, s2);
        let s4 = s3 -> #[rescale] map(|e| k.map(4, e));
        let s5 = s4 -> filter(|e| k.keeps(5, e));
        let s6 = s5 -> event_time(|e| k.time(e), millis(k.delay));
        let s7 = s6 -> filter(|e| k.keeps(7, e));
        let s8 = s7 -> #[parallelism(k.width(8))] map_async_unordered(k.futures(8), |e| k.map_later(8, e));
        let s9 = elements(k.input(9).to_vec());
        let s10 = s9 -> map(|e| k.map(10, e));
        let s11 = s10 -> event_time(|e| k.time(e), millis(k.delay));
        let s12 = connect(s8 -> key_by(|e| e.key), s11 -> key_by(|e| e.key)) -> #[drop_late] as_of_join() -> map(|(a, b), ctx| k.result(12, a.key, ctx.timestamp(), mix(a.id, b.map_or(a.id, |b| b.time as usize))));
        let s13 = s11 -> key_by(|e| e.key) -> #[side(side)] dedup_for(millis(k.span(13)));
        let s14 = s11 -> key_by(|e| e.key) -> #[side(side)] window(sliding(millis(k.span(14)), millis(k.slide(14))).offset(millis(k.offset(14, k.slide(14))))) -> last() -> map(|w, ctx| k.result(14, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value.id)));
        let out_0 = s12 -> collect();
        let out_1 = s13 -> collect();
        let out_2 = s13.side -> collect();
        let out_3 = s14 -> collect();
        let out_4 = s14.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_22(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = elements(k.input(0).to_vec());
        let s1 = s0 -> flat_map(|e| k.expand(1, e));
        let s2 = s1 -> event_time(|e| k.time(e), millis(k.delay));
        let s3 = connect(s2 -> key_by(|e| e.key), s2 -> key_by(|e| e.key)) -> #[ttl(millis(k.span(3)))] join().outer() -> map(|(a, b), ctx| k.joined(3, a, b, ctx.timestamp()));
        let s4 = s3 -> #[rescale] map(|e| k.map(4, e));
        let s5 = s4 -> filter(|e| k.keeps(5, e));
        let s6 = s5 -> filter(|e| e.time % 2 == 0);
        let s7 = s6 -> key_by(|e| e.key) -> #[side(side)] #[allowed_lateness(millis(k.lateness(7)))] window(session(millis(k.gap(7)))) -> (count_distinct(|e| e.time), approx_distinct(|e| e.value), quantiles([0.0, 1.0], |e| e.time), max_by_key(|e| e.id)) -> map(|w, ctx| k.result(7, w.key.number(), ctx.timestamp(), mix(w.start as usize, mix(mix(w.value.0 as usize, w.value.1 as usize), mix((w.value.2[1] - w.value.2[0]) as usize, w.value.3.id)))));
        let s8 = s7 -> sort_by_key(|e| e.id) -> #[local(place = 0)] map(|e| { *place += 1; k.result(8, 0, *place, e.id) });
        let out_0 = s3 -> collect();
        let out_1 = s7 -> collect();
        let out_2 = s7.side -> collect();
        let out_3 = s8 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

#[cfg(feature = "tokio")] fn job_23(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        let s0 = #[parallelism(k.width(0))] range(0..k.input(0).len()) -> map(|n| k.input(0)[n]);
        let s1 = #[parallelism(k.width(1))] read_jsonl::<Event>(k.folder(1)).block_size(k.block_size(1));
        let s2 = s1 -> map_async(k.futures(2), |e| k.map_later(2, e));
        let s3 = union(s0, s2);
        let s4 = s3 -> event_time(|e| k.time(e), millis(k.delay));
        let s5 = connect(s4 -> key_by(|e| e.key), s4 -> key_by(|e| e.key)) -> #[drop_late] window_join(tumbling(millis(k.span(5))).offset(millis(k.offset(5, k.span(5))))).left() -> map(|(a, b), ctx| k.joined(5, Some(a), b, ctx.timestamp()));
        let s6 = range(0..k.input(6).len()) -> map(|n| k.input(6)[n]);
        let s7 = s6 -> #[parallelism(k.width(7))] map(|e| k.map(7, e));
        let s8 = s7 -> filter(|e| k.keeps(8, e));
        let s9 = s8 -> event_time(|e| k.time(e), millis(k.delay));
        let s10 = s9 -> #[parallelism(k.width(10))] filter(|e| k.keeps(10, e));
        let s11 = s10 -> #[parallelism(k.width(11))] filter(|e| k.keeps(11, e));
        let s12 = s11 -> key_by(|e| e.key.to_string()) -> #[parallelism(k.width(12))] top_changes(3, |e| e.time / 16) -> map(|c| k.joined(12, Some(c.entered), c.displaced, c.rank as i64));
        let s13 = s5 -> key_by(|e| e.key) -> #[side(side)] in_time_order() -> #[state(seen: usize = 0)] map(|e, ctx| { *seen = mix(*seen, e.time as usize); k.result(13, ctx.key().number(), ctx.timestamp(), *seen) });
        let out_0 = s5 -> collect();
        let out_1 = s12 -> collect();
        let out_2 = s13 -> collect();
        let out_3 = s13.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

#[cfg(feature = "tokio")] fn job_24(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = generate(|subtask, subtasks| k.input(0).iter().copied().skip(subtask).step_by(subtasks));
        let s1 = read_jsonl::<Event>(k.folder(1)).block_size(k.block_size(1));
        let s2 = union(s0, s1);
        let s3 = s2 -> key_by(|e| e.id) -> #[parallelism(k.width(3))] dedup() -> map(|e| e);
        let s4 = s3 -> #[rebalance] #[parallelism(k.width(4))] map_async(k.futures(4), |e| k.map_later(4, e));
        let s5 = s4 -> #[advance_after(hours(1))] event_time(|e| k.time(e), millis(k.delay));
        let s6 = union(s5, s5);
        let s7 = s6 -> key_by(|e| e.key) -> #[drop_late] window(tumbling(millis(3 * k.span(7))).every(millis(k.span(7)))) -> sum(|e| e.value) -> map(|w, ctx| k.result(7, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s8 = s7 -> key_by(|e| e.key) -> #[parallelism(k.width(8))] #[side(side)] #[allowed_lateness(millis(k.lateness(8)))] window(calendar(Hour, "Europe/Berlin")) -> (count_distinct(|e| e.time), approx_distinct(|e| e.value), quantiles([0.0, 1.0], |e| e.time), max_by_key(|e| e.id)) -> map(|w, ctx| k.result(8, w.key.number(), ctx.timestamp(), mix(w.start as usize, mix(mix(w.value.0 as usize, w.value.1 as usize), mix((w.value.2[1] - w.value.2[0]) as usize, w.value.3.id)))));
        let s9 = read_jsonl::<Event>(k.folder(9)).block_size(k.block_size(9));
        let s10 = s9 -> event_time(|e| k.time(e), millis(k.delay));
        let s11 = s10 -> #[parallelism(k.width(11))] map(|e| k.map(11, e));
        let s12 = s11 -> filter(|e| k.keeps(12, e));
        let s13 = s12 -> key_by(|e| e.key.to_string()) -> #[side(side)] pattern(millis(k.span(13))) { low: e if e.value < 0, next high: e if e.value > 0, found => (*low, *high) } -> map(|(a, b), ctx| k.result(13, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let out_0 = s0 -> collect();
        let out_1 = s7 -> collect();
        let out_2 = s8 -> collect();
        let out_3 = s8.side -> collect();
        let out_4 = s13 -> collect();
        let out_5 = s13.side -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

#[cfg(feature = "tokio")] fn job_25(run: &Run) -> Outputs {
    let k = run.knobs.clone();
    let out = run.finish(dataflow! {
        #![checkpointed]
        let s0 = #[parallelism(1)] read_jsonl::<Event>(k.folder(0)).block_size(k.block_size(0)).follow();
        let s1 = s0 -> key_by(|e| e.id) -> dedup() -> map(|e| e);
        let s2 = #[parallelism(1)] read_jsonl::<Event>(k.folder(2)).block_size(k.block_size(2)).follow();
        let s3 = union(s1, s2);
        let s4 = s3 -> #[advance_after(hours(1))] event_time(|e| k.time(e), millis(k.delay));
        let s5 = s4 -> #[global] map_async_unordered(k.futures(5), |e| k.map_later(5, e));
        let s6 = s5 -> key_by(|e| e.key.to_string()) -> #[side(side)] window(calendar(Hour, "Europe/Berlin")) -> sum(|e| e.value) -> map(|w, ctx| k.result(6, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let s7 = #[parallelism(1)] read_jsonl::<Event>(k.folder(7)).block_size(k.block_size(7)).follow();
        let s8 = s7 -> map(|e| k.map(8, e));
        let s9 = s8 -> event_time(|e| k.time(e), millis(k.delay));
        let s10 = s9 -> key_by(|e| e.key) -> #[side(side)] pattern(millis(k.span(10))) { low: e if e.value < 0, next high: e if e.value > 0, found => (*low, *high) } -> map(|(a, b), ctx| k.result(10, a.key, ctx.timestamp(), mix(a.id, b.id)));
        let s11 = s6 -> key_by(|e| e.key) -> #[drop_late] window(tumbling(millis(3 * k.span(11))).every(millis(k.span(11)))) -> sum(|e| e.value) -> map(|w, ctx| k.result(11, w.key.number(), ctx.timestamp(), mix(w.start as usize, w.value as usize)));
        let out_0 = s6 -> collect();
        let out_1 = s6.side -> collect();
        let out_2 = s9 -> collect();
        let out_3 = s10 -> collect();
        let out_4 = s10.side -> collect();
        let out_5 = s11 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

pub const ALL: &[(usize, Job)] = &[
    #[cfg(feature = "tokio")] (0, job_0),
    (1, job_1),
    (2, job_2),
    #[cfg(feature = "tokio")] (3, job_3),
    (4, job_4),
    (5, job_5),
    #[cfg(feature = "tokio")] (6, job_6),
    #[cfg(feature = "tokio")] (7, job_7),
    #[cfg(feature = "tokio")] (8, job_8),
    (9, job_9),
    (10, job_10),
    #[cfg(feature = "tokio")] (11, job_11),
    (12, job_12),
    (13, job_13),
    #[cfg(feature = "tokio")] (14, job_14),
    (15, job_15),
    #[cfg(feature = "tokio")] (16, job_16),
    (17, job_17),
    (18, job_18),
    (19, job_19),
    #[cfg(feature = "tokio")] (20, job_20),
    #[cfg(feature = "tokio")] (21, job_21),
    (22, job_22),
    #[cfg(feature = "tokio")] (23, job_23),
    #[cfg(feature = "tokio")] (24, job_24),
    #[cfg(feature = "tokio")] (25, job_25),
];
