//! Generated: see `main.rs`.

use dataflow::prelude::*;

use crate::trial::{Outputs, Trial};

fn job_0(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0));
        let s1 = #[parallelism(k.width(1))] range(k.input(1));
        let s2 = s0 -> #[side(a)] process(|n, ctx| { k.expand(2, n).for_each(|n| a.emit(n)); if k.keeps(2, n) { ctx.emit(n) } });
        let s3 = union(s1, s1) -> #[parallelism(k.width(3))] split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s3.b -> #[parallelism(k.width(4))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(4, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s5 = s2 -> map(|n| k.map(5, n));
        let s6 = s2.a -> split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let s7 = s3.a -> #[partition_custom(|n, subtasks| k.choose(7, *n, subtasks))] #[parallelism(k.width(7))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(7, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s8 = s6.b -> #[parallelism(k.width(8))] split { n if k.route(8, n) == 0 => a, n if k.route(8, n) == 1 => [a, b], n if k.route(8, n) == 2 => b, _ => [] };
        let s9 = union(s4, s6.a) -> #[parallelism(k.width(9))] #[side(a)] process(|n, ctx| { k.expand(9, n).for_each(|n| a.emit(n)); if k.keeps(9, n) { ctx.emit(n) } });
        let out_0 = s5 -> collect();
        let out_1 = s7 -> collect();
        let out_2 = s8.a -> collect();
        let out_3 = s8.b -> collect();
        let out_4 = s9 -> collect();
        let out_5 = s9.a -> collect();
        let out_6 = s7 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6]))
}

fn job_1(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = #[parallelism(k.width(1))] generate(|subtask, subtasks| k.input(1).skip(subtask).step_by(subtasks));
        let s2 = #[parallelism(k.width(2))] range(k.input(2));
        let s3 = union(s1, s1, s2) -> key_by(|n| k.key(3, *n)) -> #[parallelism(k.width(3))] count() -> map(|(key, count)| k.join(key, count));
        let s4 = s1 -> key_by(|n| k.key(4, *n)) -> count() -> map(|(key, count)| k.join(key, count));
        let s5 = union(s3, #[partition_custom(|n, subtasks| k.choose(5, *n, subtasks))] s4) -> flat_map(|n| k.expand(5, n));
        let s6 = union(#[rebalance] s0, s0) -> #[parallelism(k.width(6))] filter(|n| k.keeps(6, *n));
        let s7 = s5 -> key_by(|n| k.key(7, *n)) -> count() -> map(|(key, count)| k.join(key, count));
        let s8 = s6 -> #[rescale] map(|n| k.map(8, n));
        let s9 = union(#[partition_custom(|n, subtasks| k.choose(9, *n, subtasks))] s7, #[global] s7) -> map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s10 = s9 -> #[forward] filter(|n| k.keeps(10, *n));
        let out_0 = s8 -> collect();
        let out_1 = s10 -> collect();
        let out_2 = s0 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_2(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = read_lines(k.file(0)) -> try_map(|line| line.parse::<u64>());
        let s1 = s0 -> #[parallelism(k.width(1))] map(|n| k.map(1, n));
        let s2 = connect(#[rescale] s1, #[rebalance] s1) -> #[parallelism(k.width(2))] co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s3 = s2 -> key_by(|n| k.key(3, *n)) -> count() -> map(|(key, count)| k.join(key, count));
        let s4 = union(#[shuffle] s3, s3, #[rescale] s3) -> #[parallelism(k.width(4))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(4, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let out_0 = s4 -> collect();
        let out_1 = s3 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1]))
}

fn job_3(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = generate(|subtask, subtasks| k.input(0).skip(subtask).step_by(subtasks));
        let s1 = elements(k.input(1));
        let s2 = #[parallelism(k.width(2))] range(k.input(2));
        let s3 = s2 -> #[parallelism(k.width(3))] #[side(a)] process(|n, ctx| { k.expand(3, n).for_each(|n| a.emit(n)); if k.keeps(3, n) { ctx.emit(n) } });
        let s4 = s3.a -> #[side(a)] process(|n, ctx| { k.expand(4, n).for_each(|n| a.emit(n)); if k.keeps(4, n) { ctx.emit(n) } });
        let s5 = s3.a -> #[global] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s6 = s0 -> #[parallelism(k.width(6))] map(|n| k.map(6, n));
        let s7 = s3 -> process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(7, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let out_0 = s1 -> collect();
        let out_1 = s4 -> collect();
        let out_2 = s4.a -> collect();
        let out_3 = s5 -> collect();
        let out_4 = s6 -> collect();
        let out_5 = s7 -> collect();
        let out_6 = s0 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6]))
}

fn job_4(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = range(k.input(1));
        let s2 = s1 -> #[rescale] split { n if k.route(2, n) == 0 => a, n if k.route(2, n) == 1 => [a, b], n if k.route(2, n) == 2 => b, _ => [] };
        let s3 = connect(#[first] #[broadcast] s0, #[shuffle] s2.a) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s4 = s3 -> key_by(|n| k.key(4, *n)) -> #[parallelism(k.width(4))] count() -> map(|(key, count)| k.join(key, count));
        let s5 = union(#[partition_custom(|n, subtasks| k.choose(5, *n, subtasks))] s1, #[partition_custom(|n, subtasks| k.choose(5, *n, subtasks))] s2.b) -> #[parallelism(k.width(5))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s6 = s4 -> #[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] #[parallelism(k.width(6))] #[side(a)] process(|n, ctx| { k.expand(6, n).for_each(|n| a.emit(n)); if k.keeps(6, n) { ctx.emit(n) } });
        let s7 = s2.select(a, b) -> #[partition_custom(|n, subtasks| k.choose(7, *n, subtasks))] #[parallelism(k.width(7))] filter(|n| k.keeps(7, *n));
        let s8 = s2.a -> #[parallelism(k.width(8))] split { n if k.route(8, n) == 0 => a, n if k.route(8, n) == 1 => [a, b], n if k.route(8, n) == 2 => b, _ => [] };
        let s9 = union(s8.b, s8.a) -> key_by(|n| k.key(9, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let out_0 = s5 -> collect();
        let out_1 = s6 -> collect();
        let out_2 = s6.a -> collect();
        let out_3 = s7 -> collect();
        let out_4 = s9 -> collect();
        let out_5 = s8.b -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

fn job_5(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0)).unordered();
        let s1 = #[parallelism(k.width(1))] range(k.input(1));
        let s2 = s1 -> key_by(|n| k.key(2, *n)) -> window(until_end()) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s3 = s2 -> key_by(|n| k.key(3, *n)) -> #[parallelism(k.width(3))] count() -> map(|(key, count)| k.join(key, count));
        let s4 = connect(#[first] #[broadcast] s2, #[global] s0) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s5 = connect(#[shuffle] s3, #[partition_custom(|n, subtasks| k.choose(5, *n, subtasks))] s3) -> #[parallelism(k.width(5))] co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s6 = connect(#[broadcast] s3, #[rescale] s5) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s7 = connect(#[forward] s6, #[partition_custom(|n, subtasks| k.choose(7, *n, subtasks))] s4) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s8 = s6 -> #[partition_custom(|n, subtasks| k.choose(8, *n, subtasks))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let out_0 = s7 -> collect();
        let out_1 = s8 -> collect();
        let out_2 = s2 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_6(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0));
        let s1 = s0 -> #[parallelism(k.width(1))] #[side(a)] process(|n, ctx| { k.expand(1, n).for_each(|n| a.emit(n)); if k.keeps(1, n) { ctx.emit(n) } });
        let s2 = s1 -> #[parallelism(k.width(2))] split { n if k.route(2, n) == 0 => a, n if k.route(2, n) == 1 => [a, b], n if k.route(2, n) == 2 => b, _ => [] };
        let s3 = s2.a -> key_by(|n| k.key(3, *n)) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s4 = union(s2.a, s2.b) -> process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(4, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let out_0 = s1.a -> collect();
        let out_1 = s3 -> collect();
        let out_2 = s4 -> collect();
        let out_3 = s3 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_7(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = elements(k.input(1));
        let s2 = union(#[partition_custom(|n, subtasks| k.choose(2, *n, subtasks))] s0, #[broadcast] s1) -> #[parallelism(k.width(2))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s3 = s0 -> #[partition_custom(|n, subtasks| k.choose(3, *n, subtasks))] #[parallelism(k.width(3))] map(|n| k.map(3, n));
        let s4 = s3 -> #[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s5 = union(s4, #[shuffle] s1) -> flat_map(|n| k.expand(5, n));
        let s6 = union(s0, #[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] s5) -> #[parallelism(k.width(6))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(6, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s7 = s2 -> #[parallelism(k.width(7))] filter(|n| k.keeps(7, *n));
        let s8 = s7 -> flat_map(|n| k.expand(8, n));
        let s9 = connect(#[rescale] s8, #[broadcast] s8) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let out_0 = s6 -> collect();
        let out_1 = s9 -> collect();
        let out_2 = s1 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_8(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = union(#[rescale] s0, s0) -> #[parallelism(k.width(1))] #[side(a)] process(|n, ctx| { k.expand(1, n).for_each(|n| a.emit(n)); if k.keeps(1, n) { ctx.emit(n) } });
        let s2 = union(#[global] s1.a, #[global] s1.a) -> process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(2, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s3 = s1 -> #[global] filter(|n| k.keeps(3, *n));
        let s4 = union(#[shuffle] s2, s2) -> #[parallelism(k.width(4))] split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = s4.b -> #[parallelism(k.width(5))] #[side(a)] process(|n, ctx| { k.expand(5, n).for_each(|n| a.emit(n)); if k.keeps(5, n) { ctx.emit(n) } });
        let s6 = s4.b -> #[rebalance] split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let out_0 = s3 -> collect();
        let out_1 = s4.a -> collect();
        let out_2 = s5 -> collect();
        let out_3 = s5.a -> collect();
        let out_4 = s6.a -> collect();
        let out_5 = s6.b -> collect();
        let out_6 = s6.b -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6]))
}

fn job_9(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = s0 -> #[parallelism(k.width(1))] map(|n| k.map(1, n));
        let s2 = s1 -> flat_map(|n| k.expand(2, n));
        let s3 = connect(#[broadcast] s2, s2) -> #[parallelism(k.width(3))] co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s4 = s0 -> #[side(a)] process(|n, ctx| { k.expand(4, n).for_each(|n| a.emit(n)); if k.keeps(4, n) { ctx.emit(n) } });
        let s5 = union(#[rescale] s3, s0) -> split { n if k.route(5, n) == 0 => a, n if k.route(5, n) == 1 => [a, b], n if k.route(5, n) == 2 => b, _ => [] };
        let out_0 = s4 -> collect();
        let out_1 = s4.a -> collect();
        let out_2 = s5.a -> collect();
        let out_3 = s5.b -> collect();
        let out_4 = s5.select(a, b) -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_10(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = #[parallelism(k.width(1))] read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = #[parallelism(k.width(2))] generate(|subtask, subtasks| k.input(2).skip(subtask).step_by(subtasks));
        let s3 = connect(#[first] #[rescale] s1, #[rebalance] s0) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s4 = connect(#[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] s2, #[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] s3) -> #[parallelism(k.width(4))] co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s5 = s4 -> split { n if k.route(5, n) == 0 => a, n if k.route(5, n) == 1 => [a, b], n if k.route(5, n) == 2 => b, _ => [] };
        let s6 = s5.b -> #[parallelism(k.width(6))] #[side(a)] process(|n, ctx| { k.expand(6, n).for_each(|n| a.emit(n)); if k.keeps(6, n) { ctx.emit(n) } });
        let s7 = s6.a -> key_by(|n| k.key(7, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s8 = connect(#[global] s5.a, s5.a) -> #[parallelism(k.width(8))] co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s9 = s6 -> #[rescale] #[parallelism(k.width(9))] map(|n| k.map(9, n));
        let out_0 = s7 -> collect();
        let out_1 = s8 -> collect();
        let out_2 = s9 -> collect();
        let out_3 = s8 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_11(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = generate(|subtask, subtasks| k.input(0).skip(subtask).step_by(subtasks));
        let s1 = range(k.input(1)).unordered();
        let s2 = range(k.input(2));
        let s3 = s1 -> key_by(|n| k.key(3, *n)) -> #[parallelism(k.width(3))] window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s4 = s0 -> #[parallelism(k.width(4))] split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = s3 -> #[parallelism(k.width(5))] #[side(a)] process(|n, ctx| { k.expand(5, n).for_each(|n| a.emit(n)); if k.keeps(5, n) { ctx.emit(n) } });
        let s6 = s4.b -> #[global] #[parallelism(k.width(6))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s7 = s4.select(a, b) -> split { n if k.route(7, n) == 0 => a, n if k.route(7, n) == 1 => [a, b], n if k.route(7, n) == 2 => b, _ => [] };
        let out_0 = s2 -> collect();
        let out_1 = s4.a -> collect();
        let out_2 = s5 -> collect();
        let out_3 = s5.a -> collect();
        let out_4 = s6 -> collect();
        let out_5 = s7.a -> collect();
        let out_6 = s7.b -> collect();
        let out_7 = s5.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6, out.out_7]))
}

fn job_12(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = elements(k.input(1));
        let s2 = s1 -> #[parallelism(k.width(2))] filter(|n| k.keeps(2, *n));
        let s3 = s0 -> key_by(|n| k.key(3, *n)) -> #[parallelism(k.width(3))] window(until_end()) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s4 = s0 -> key_by(|n| k.key(4, *n)) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s5 = s1 -> key_by(|n| k.key(5, *n)) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s6 = s0 -> #[parallelism(k.width(6))] #[side(a)] process(|n, ctx| { k.expand(6, n).for_each(|n| a.emit(n)); if k.keeps(6, n) { ctx.emit(n) } });
        let out_0 = s2 -> collect();
        let out_1 = s3 -> collect();
        let out_2 = s4 -> collect();
        let out_3 = s5 -> collect();
        let out_4 = s6 -> collect();
        let out_5 = s6.a -> collect();
        let out_6 = s0 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6]))
}

fn job_13(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0));
        let s1 = #[parallelism(k.width(1))] read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = s0 -> #[global] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(2, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s3 = s2 -> #[rescale] #[side(a)] process(|n, ctx| { k.expand(3, n).for_each(|n| a.emit(n)); if k.keeps(3, n) { ctx.emit(n) } });
        let s4 = s3.a -> key_by(|n| k.key(4, *n)) -> #[parallelism(k.width(4))] count() -> map(|(key, count)| k.join(key, count));
        let s5 = s3 -> #[rescale] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(5, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s6 = union(s4, s1) -> key_by(|n| k.key(6, *n)) -> count() -> map(|(key, count)| k.join(key, count));
        let s7 = s6 -> #[parallelism(k.width(7))] filter(|n| k.keeps(7, *n));
        let s8 = connect(s7, #[rebalance] s7) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let out_0 = s5 -> collect();
        let out_1 = s8 -> collect();
        let out_2 = s3 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_14(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0));
        let s1 = s0 -> #[rebalance] map(|n| k.map(1, n));
        let s2 = s1 -> #[parallelism(k.width(2))] split { n if k.route(2, n) == 0 => a, n if k.route(2, n) == 1 => [a, b], n if k.route(2, n) == 2 => b, _ => [] };
        let s3 = union(s1, #[rebalance] s2.b) -> split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s2.a -> #[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] map(|n| k.map(4, n));
        let out_0 = s3.a -> collect();
        let out_1 = s3.b -> collect();
        let out_2 = s4 -> collect();
        let out_3 = s3.select(a, b) -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_15(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0)).unordered();
        let s1 = s0 -> key_by(|n| k.key(1, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s2 = s1 -> #[shuffle] #[parallelism(k.width(2))] #[side(a)] process(|n, ctx| { k.expand(2, n).for_each(|n| a.emit(n)); if k.keeps(2, n) { ctx.emit(n) } });
        let s3 = s2 -> #[side(a)] process(|n, ctx| { k.expand(3, n).for_each(|n| a.emit(n)); if k.keeps(3, n) { ctx.emit(n) } });
        let s4 = s2.a -> filter(|n| k.keeps(4, *n));
        let s5 = s0 -> #[rescale] #[parallelism(k.width(5))] map(|n| k.map(5, n));
        let s6 = union(s2, s3.a) -> #[parallelism(k.width(6))] split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let out_0 = s3 -> collect();
        let out_1 = s4 -> collect();
        let out_2 = s5 -> collect();
        let out_3 = s6.a -> collect();
        let out_4 = s6.b -> collect();
        let out_5 = s6.b -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

fn job_16(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = #[parallelism(k.width(1))] range(k.input(1));
        let s2 = range(k.input(2)).unordered();
        let s3 = s0 -> map(|n| k.map(3, n));
        let s4 = s0 -> #[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s5 = union(s3, s1) -> key_by(|n| k.key(5, *n)) -> #[parallelism(k.width(5))] window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s6 = s4 -> #[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] filter(|n| k.keeps(6, *n));
        let s7 = s1 -> split { n if k.route(7, n) == 0 => a, n if k.route(7, n) == 1 => [a, b], n if k.route(7, n) == 2 => b, _ => [] };
        let s8 = s2 -> #[parallelism(k.width(8))] filter(|n| k.keeps(8, *n));
        let s9 = s3 -> #[rescale] split { n if k.route(9, n) == 0 => a, n if k.route(9, n) == 1 => [a, b], n if k.route(9, n) == 2 => b, _ => [] };
        let out_0 = s5 -> collect();
        let out_1 = s6 -> collect();
        let out_2 = s7.a -> collect();
        let out_3 = s7.b -> collect();
        let out_4 = s8 -> collect();
        let out_5 = s9.a -> collect();
        let out_6 = s9.b -> collect();
        let out_7 = s0 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6, out.out_7]))
}

fn job_17(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0));
        let s1 = union(s0, s0) -> key_by(|n| k.key(1, *n)) -> count() -> map(|(key, count)| k.join(key, count));
        let s2 = union(#[partition_custom(|n, subtasks| k.choose(2, *n, subtasks))] s1, #[partition_custom(|n, subtasks| k.choose(2, *n, subtasks))] s1, #[global] s1) -> #[parallelism(k.width(2))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s3 = union(#[shuffle] s2, s1) -> #[parallelism(k.width(3))] split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = union(s3.a, #[shuffle] s1, #[rescale] s3.a) -> #[side(a)] process(|n, ctx| { k.expand(4, n).for_each(|n| a.emit(n)); if k.keeps(4, n) { ctx.emit(n) } });
        let s5 = s1 -> key_by(|n| k.key(5, *n)) -> #[parallelism(k.width(5))] count() -> map(|(key, count)| k.join(key, count));
        let s6 = s4 -> key_by(|n| k.key(6, *n)) -> #[parallelism(k.width(6))] count() -> map(|(key, count)| k.join(key, count));
        let s7 = union(s6, s3.a, s3.b) -> #[parallelism(k.width(7))] map(|n| k.map(7, n));
        let s8 = union(s4.a, #[global] s5) -> #[parallelism(k.width(8))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(8, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let out_0 = s7 -> collect();
        let out_1 = s8 -> collect();
        let out_2 = s2 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_18(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] generate(|subtask, subtasks| k.input(0).skip(subtask).step_by(subtasks));
        let s1 = elements(k.input(1));
        let s2 = generate(|subtask, subtasks| k.input(2).skip(subtask).step_by(subtasks));
        let s3 = connect(#[first] s1, #[broadcast] s2) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s4 = s0 -> key_by(|n| k.key(4, *n)) -> #[parallelism(k.width(4))] window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s5 = s3 -> key_by(|n| k.key(5, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s6 = s4 -> split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let s7 = s5 -> #[parallelism(k.width(7))] split { n if k.route(7, n) == 0 => a, n if k.route(7, n) == 1 => [a, b], n if k.route(7, n) == 2 => b, _ => [] };
        let s8 = s6.b -> flat_map(|n| k.expand(8, n));
        let s9 = s7.a -> key_by(|n| k.key(9, *n)) -> count() -> map(|(key, count)| k.join(key, count));
        let s10 = s7.b -> #[parallelism(k.width(10))] flat_map(|n| k.expand(10, n));
        let out_0 = s6.a -> collect();
        let out_1 = s8 -> collect();
        let out_2 = s9 -> collect();
        let out_3 = s10 -> collect();
        let out_4 = s3 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_19(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] read_lines(k.file(0)) -> try_map(|line| line.parse::<u64>());
        let s1 = s0 -> #[partition_custom(|n, subtasks| k.choose(1, *n, subtasks))] split { n if k.route(1, n) == 0 => a, n if k.route(1, n) == 1 => [a, b], n if k.route(1, n) == 2 => b, _ => [] };
        let s2 = union(#[global] s1.a, #[partition_custom(|n, subtasks| k.choose(2, *n, subtasks))] s1.b) -> map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s3 = s1.select(a, b) -> #[shuffle] flat_map(|n| k.expand(3, n));
        let s4 = union(#[shuffle] s2, s2) -> #[parallelism(k.width(4))] split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let out_0 = s3 -> collect();
        let out_1 = s4.a -> collect();
        let out_2 = s4.b -> collect();
        let out_3 = s1.select(a, b) -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_20(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = range(k.input(1));
        let s2 = generate(|subtask, subtasks| k.input(2).skip(subtask).step_by(subtasks));
        let s3 = s2 -> #[broadcast] #[parallelism(k.width(3))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s4 = union(s1, #[rescale] s1) -> process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(4, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s5 = union(s0, #[global] s0) -> #[parallelism(k.width(5))] split { n if k.route(5, n) == 0 => a, n if k.route(5, n) == 1 => [a, b], n if k.route(5, n) == 2 => b, _ => [] };
        let s6 = connect(#[first] s4, #[broadcast] s5.b) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s7 = connect(#[broadcast] s3, #[global] s6) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s8 = s4 -> #[rebalance] map(|n| k.map(8, n));
        let s9 = union(#[broadcast] s5.a, #[partition_custom(|n, subtasks| k.choose(9, *n, subtasks))] s7, #[partition_custom(|n, subtasks| k.choose(9, *n, subtasks))] s5.a) -> map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s10 = s5.select(a, b) -> #[parallelism(k.width(10))] split { n if k.route(10, n) == 0 => a, n if k.route(10, n) == 1 => [a, b], n if k.route(10, n) == 2 => b, _ => [] };
        let out_0 = s8 -> collect();
        let out_1 = s9 -> collect();
        let out_2 = s10.a -> collect();
        let out_3 = s10.b -> collect();
        let out_4 = s0 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_21(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = s0 -> split { n if k.route(1, n) == 0 => a, n if k.route(1, n) == 1 => [a, b], n if k.route(1, n) == 2 => b, _ => [] };
        let s2 = s1.a -> #[parallelism(k.width(2))] split { n if k.route(2, n) == 0 => a, n if k.route(2, n) == 1 => [a, b], n if k.route(2, n) == 2 => b, _ => [] };
        let s3 = union(s1.b, s2.b) -> #[parallelism(k.width(3))] map(|n| k.map(3, n));
        let s4 = s3 -> split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = s2.a -> key_by(|n| k.key(5, *n)) -> window(until_end()) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s6 = union(#[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] s4.b, #[forward] s5) -> flat_map(|n| k.expand(6, n));
        let s7 = s2.select(a, b) -> #[parallelism(k.width(7))] split { n if k.route(7, n) == 0 => a, n if k.route(7, n) == 1 => [a, b], n if k.route(7, n) == 2 => b, _ => [] };
        let s8 = s6 -> #[parallelism(k.width(8))] split { n if k.route(8, n) == 0 => a, n if k.route(8, n) == 1 => [a, b], n if k.route(8, n) == 2 => b, _ => [] };
        let out_0 = s4.a -> collect();
        let out_1 = s7.a -> collect();
        let out_2 = s7.b -> collect();
        let out_3 = s8.a -> collect();
        let out_4 = s8.b -> collect();
        let out_5 = s7.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

fn job_22(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = s1 -> #[parallelism(k.width(2))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(2, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s3 = union(s2, s2, s2) -> #[parallelism(k.width(3))] filter(|n| k.keeps(3, *n));
        let s4 = union(s1, #[shuffle] s3, s3) -> flat_map(|n| k.expand(4, n));
        let s5 = union(#[rescale] s4, s3, s4) -> #[side(a)] process(|n, ctx| { k.expand(5, n).for_each(|n| a.emit(n)); if k.keeps(5, n) { ctx.emit(n) } });
        let s6 = connect(#[rescale] s5.a, s5) -> #[parallelism(k.width(6))] co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let out_0 = s0 -> collect();
        let out_1 = s6 -> collect();
        let out_2 = s2 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_23(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = #[parallelism(k.width(1))] range(k.input(1)).unordered();
        let s2 = #[parallelism(k.width(2))] read_lines(k.file(2)) -> try_map(|line| line.parse::<u64>());
        let s3 = s0 -> key_by(|n| k.key(3, *n)) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s4 = s2 -> #[broadcast] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s5 = union(#[partition_custom(|n, subtasks| k.choose(5, *n, subtasks))] s4, #[broadcast] s1, #[partition_custom(|n, subtasks| k.choose(5, *n, subtasks))] s3) -> map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s6 = s5 -> #[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] #[parallelism(k.width(6))] split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let s7 = s3 -> #[rebalance] map(|n| k.map(7, n));
        let s8 = union(#[rescale] s0, s6.b) -> #[parallelism(k.width(8))] filter(|n| k.keeps(8, *n));
        let out_0 = s6.a -> collect();
        let out_1 = s7 -> collect();
        let out_2 = s8 -> collect();
        let out_3 = s7 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_24(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = read_lines(k.file(0)) -> try_map(|line| line.parse::<u64>());
        let s1 = elements(k.input(1));
        let s2 = s1 -> #[parallelism(k.width(2))] map(|n| k.map(2, n));
        let s3 = s0 -> #[parallelism(k.width(3))] split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = union(s3.b, #[shuffle] s2) -> split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = s4.b -> #[parallelism(k.width(5))] map(|n| k.map(5, n));
        let s6 = s3.a -> split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let s7 = s3.a -> key_by(|n| k.key(7, *n)) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s8 = s6.b -> #[parallelism(k.width(8))] map(|n| k.map(8, n));
        let out_0 = s4.a -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s6.a -> collect();
        let out_3 = s7 -> collect();
        let out_4 = s8 -> collect();
        let out_5 = s6.select(a, b) -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

fn job_25(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = range(k.input(1));
        let s2 = generate(|subtask, subtasks| k.input(2).skip(subtask).step_by(subtasks));
        let s3 = s2 -> #[rescale] #[parallelism(k.width(3))] split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = union(s3.select(a, b), s0, s3.b) -> #[parallelism(k.width(4))] #[side(a)] process(|n, ctx| { k.expand(4, n).for_each(|n| a.emit(n)); if k.keeps(4, n) { ctx.emit(n) } });
        let s5 = s1 -> #[parallelism(k.width(5))] filter(|n| k.keeps(5, *n));
        let s6 = s3.a -> #[rebalance] #[parallelism(k.width(6))] #[side(a)] process(|n, ctx| { k.expand(6, n).for_each(|n| a.emit(n)); if k.keeps(6, n) { ctx.emit(n) } });
        let s7 = s4 -> #[parallelism(k.width(7))] split { n if k.route(7, n) == 0 => a, n if k.route(7, n) == 1 => [a, b], n if k.route(7, n) == 2 => b, _ => [] };
        let out_0 = s4.a -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s6 -> collect();
        let out_3 = s6.a -> collect();
        let out_4 = s7.a -> collect();
        let out_5 = s7.b -> collect();
        let out_6 = s7.b -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6]))
}

fn job_26(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0)).unordered();
        let s1 = s0 -> #[rescale] split { n if k.route(1, n) == 0 => a, n if k.route(1, n) == 1 => [a, b], n if k.route(1, n) == 2 => b, _ => [] };
        let s2 = connect(#[broadcast] s1.a, #[rescale] s1.a) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s3 = s1.b -> #[rescale] filter(|n| k.keeps(3, *n));
        let s4 = s1.b -> key_by(|n| k.key(4, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s5 = s4 -> flat_map(|n| k.expand(5, n));
        let s6 = s3 -> #[global] #[parallelism(k.width(6))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s7 = connect(s5, #[forward] s5) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let out_0 = s2 -> collect();
        let out_1 = s6 -> collect();
        let out_2 = s7 -> collect();
        let out_3 = s6 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_27(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] read_lines(k.file(0)) -> try_map(|line| line.parse::<u64>());
        let s1 = #[parallelism(k.width(1))] read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = #[parallelism(k.width(2))] range(k.input(2)).unordered();
        let s3 = s0 -> process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(3, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s4 = s2 -> #[parallelism(k.width(4))] filter(|n| k.keeps(4, *n));
        let s5 = s1 -> #[parallelism(k.width(5))] split { n if k.route(5, n) == 0 => a, n if k.route(5, n) == 1 => [a, b], n if k.route(5, n) == 2 => b, _ => [] };
        let s6 = s5.b -> #[parallelism(k.width(6))] split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let out_0 = s3 -> collect();
        let out_1 = s4 -> collect();
        let out_2 = s5.a -> collect();
        let out_3 = s6.a -> collect();
        let out_4 = s6.b -> collect();
        let out_5 = s0 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

fn job_28(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = union(#[rescale] s0, #[rescale] s1) -> split { n if k.route(2, n) == 0 => a, n if k.route(2, n) == 1 => [a, b], n if k.route(2, n) == 2 => b, _ => [] };
        let s3 = union(s2.a, #[rebalance] s2.b, #[shuffle] s2.a) -> #[parallelism(k.width(3))] filter(|n| k.keeps(3, *n));
        let s4 = s3 -> #[shuffle] #[side(a)] process(|n, ctx| { k.expand(4, n).for_each(|n| a.emit(n)); if k.keeps(4, n) { ctx.emit(n) } });
        let s5 = s1 -> key_by(|n| k.key(5, *n)) -> #[parallelism(k.width(5))] window(until_end()) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s6 = s4 -> #[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let s7 = union(s5, s6.b) -> key_by(|n| k.key(7, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s8 = s7 -> key_by(|n| k.key(8, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let out_0 = s4.a -> collect();
        let out_1 = s6.a -> collect();
        let out_2 = s8 -> collect();
        let out_3 = s7 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_29(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = range(k.input(1));
        let s2 = elements(k.input(2));
        let s3 = s2 -> filter(|n| k.keeps(3, *n));
        let s4 = s1 -> key_by(|n| k.key(4, *n)) -> window(until_end()) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s5 = union(#[broadcast] s4, #[broadcast] s3) -> map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s6 = s5 -> #[rebalance] #[parallelism(k.width(6))] split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let out_0 = s0 -> collect();
        let out_1 = s6.a -> collect();
        let out_2 = s6.b -> collect();
        let out_3 = s1 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_30(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = elements(k.input(1));
        let s2 = s0 -> key_by(|n| k.key(2, *n)) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s3 = s2 -> split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s1 -> key_by(|n| k.key(4, *n)) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s5 = s4 -> #[partition_custom(|n, subtasks| k.choose(5, *n, subtasks))] #[parallelism(k.width(5))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s6 = union(s5, s3.a, s2) -> flat_map(|n| k.expand(6, n));
        let s7 = s3.b -> #[parallelism(k.width(7))] split { n if k.route(7, n) == 0 => a, n if k.route(7, n) == 1 => [a, b], n if k.route(7, n) == 2 => b, _ => [] };
        let out_0 = s6 -> collect();
        let out_1 = s7.a -> collect();
        let out_2 = s7.b -> collect();
        let out_3 = s2 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_31(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] read_lines(k.file(0)) -> try_map(|line| line.parse::<u64>());
        let s1 = range(k.input(1));
        let s2 = s0 -> key_by(|n| k.key(2, *n)) -> #[parallelism(k.width(2))] window(until_end()) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s3 = s1 -> #[global] #[parallelism(k.width(3))] split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s2 -> key_by(|n| k.key(4, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s5 = s3.a -> #[parallelism(k.width(5))] filter(|n| k.keeps(5, *n));
        let s6 = s4 -> #[rebalance] split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let s7 = s3.b -> split { n if k.route(7, n) == 0 => a, n if k.route(7, n) == 1 => [a, b], n if k.route(7, n) == 2 => b, _ => [] };
        let out_0 = s5 -> collect();
        let out_1 = s6.a -> collect();
        let out_2 = s6.b -> collect();
        let out_3 = s7.a -> collect();
        let out_4 = s7.b -> collect();
        let out_5 = s7.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

fn job_32(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0));
        let s1 = s0 -> key_by(|n| k.key(1, *n)) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s2 = s1 -> #[shuffle] #[parallelism(k.width(2))] #[side(a)] process(|n, ctx| { k.expand(2, n).for_each(|n| a.emit(n)); if k.keeps(2, n) { ctx.emit(n) } });
        let s3 = s2 -> key_by(|n| k.key(3, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s4 = union(s1, s2.a) -> #[parallelism(k.width(4))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(4, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s5 = s4 -> #[global] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s6 = connect(#[broadcast] s5, #[broadcast] s5) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s7 = s6 -> #[parallelism(k.width(7))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(7, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s8 = connect(#[rescale] s7, #[broadcast] s3) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let out_0 = s8 -> collect();
        let out_1 = s2 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1]))
}

fn job_33(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = generate(|subtask, subtasks| k.input(1).skip(subtask).step_by(subtasks));
        let s2 = union(s0, s1, s0) -> key_by(|n| k.key(2, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s3 = s2 -> flat_map(|n| k.expand(3, n));
        let s4 = s1 -> #[global] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s5 = connect(#[broadcast] s3, s4) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s6 = s5 -> map(|n| k.map(6, n));
        let s7 = s1 -> #[parallelism(k.width(7))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(7, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s8 = s6 -> #[forward] map(|n| k.map(8, n));
        let s9 = s4 -> #[parallelism(k.width(9))] #[side(a)] process(|n, ctx| { k.expand(9, n).for_each(|n| a.emit(n)); if k.keeps(9, n) { ctx.emit(n) } });
        let out_0 = s7 -> collect();
        let out_1 = s8 -> collect();
        let out_2 = s9 -> collect();
        let out_3 = s9.a -> collect();
        let out_4 = s5 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_34(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = read_lines(k.file(0)) -> try_map(|line| line.parse::<u64>());
        let s1 = range(k.input(1));
        let s2 = #[parallelism(k.width(2))] range(k.input(2)).unordered();
        let s3 = s1 -> #[parallelism(k.width(3))] #[side(a)] process(|n, ctx| { k.expand(3, n).for_each(|n| a.emit(n)); if k.keeps(3, n) { ctx.emit(n) } });
        let s4 = s3.a -> filter(|n| k.keeps(4, *n));
        let s5 = s0 -> #[shuffle] #[parallelism(k.width(5))] #[side(a)] process(|n, ctx| { k.expand(5, n).for_each(|n| a.emit(n)); if k.keeps(5, n) { ctx.emit(n) } });
        let s6 = union(#[global] s4, #[broadcast] s3.a) -> #[parallelism(k.width(6))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s7 = union(s5.a, s0, #[partition_custom(|n, subtasks| k.choose(7, *n, subtasks))] s6) -> #[parallelism(k.width(7))] #[side(a)] process(|n, ctx| { k.expand(7, n).for_each(|n| a.emit(n)); if k.keeps(7, n) { ctx.emit(n) } });
        let out_0 = s2 -> collect();
        let out_1 = s3 -> collect();
        let out_2 = s5 -> collect();
        let out_3 = s7 -> collect();
        let out_4 = s7.a -> collect();
        let out_5 = s7.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

fn job_35(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = generate(|subtask, subtasks| k.input(0).skip(subtask).step_by(subtasks));
        let s1 = #[parallelism(k.width(1))] range(k.input(1));
        let s2 = s0 -> #[parallelism(k.width(2))] #[side(a)] process(|n, ctx| { k.expand(2, n).for_each(|n| a.emit(n)); if k.keeps(2, n) { ctx.emit(n) } });
        let s3 = s2 -> #[parallelism(k.width(3))] flat_map(|n| k.expand(3, n));
        let s4 = s2.a -> #[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s5 = s3 -> filter(|n| k.keeps(5, *n));
        let s6 = s1 -> #[parallelism(k.width(6))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(6, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s7 = connect(#[broadcast] s2.a, #[partition_custom(|n, subtasks| k.choose(7, *n, subtasks))] s5) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let out_0 = s4 -> collect();
        let out_1 = s6 -> collect();
        let out_2 = s7 -> collect();
        let out_3 = s7 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_36(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = s0 -> #[parallelism(k.width(1))] #[side(a)] process(|n, ctx| { k.expand(1, n).for_each(|n| a.emit(n)); if k.keeps(1, n) { ctx.emit(n) } });
        let s2 = s1 -> #[parallelism(k.width(2))] filter(|n| k.keeps(2, *n));
        let s3 = s0 -> #[parallelism(k.width(3))] filter(|n| k.keeps(3, *n));
        let s4 = s3 -> key_by(|n| k.key(4, *n)) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s5 = s4 -> #[forward] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(5, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let out_0 = s1.a -> collect();
        let out_1 = s2 -> collect();
        let out_2 = s5 -> collect();
        let out_3 = s3 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_37(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = s0 -> split { n if k.route(1, n) == 0 => a, n if k.route(1, n) == 1 => [a, b], n if k.route(1, n) == 2 => b, _ => [] };
        let s2 = union(#[rescale] s1.a, #[partition_custom(|n, subtasks| k.choose(2, *n, subtasks))] s1.a, s1.a) -> #[parallelism(k.width(2))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(2, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s3 = s1.b -> #[rescale] #[parallelism(k.width(3))] #[side(a)] process(|n, ctx| { k.expand(3, n).for_each(|n| a.emit(n)); if k.keeps(3, n) { ctx.emit(n) } });
        let s4 = union(#[rescale] s3.a, s2, s2) -> filter(|n| k.keeps(4, *n));
        let s5 = s4 -> key_by(|n| k.key(5, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s6 = s3 -> key_by(|n| k.key(6, *n)) -> #[parallelism(k.width(6))] window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let out_0 = s5 -> collect();
        let out_1 = s6 -> collect();
        let out_2 = s2 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_38(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = #[parallelism(k.width(1))] range(k.input(1)).unordered();
        let s2 = #[parallelism(k.width(2))] range(k.input(2));
        let s3 = union(#[rescale] s0, s2) -> #[parallelism(k.width(3))] split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s3.b -> #[shuffle] #[parallelism(k.width(4))] split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = s4.select(a, b) -> #[partition_custom(|n, subtasks| k.choose(5, *n, subtasks))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s6 = s3.a -> #[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] #[parallelism(k.width(6))] map(|n| k.map(6, n));
        let s7 = union(#[global] s1, #[broadcast] s3.select(a, b)) -> map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s8 = union(s7, s5) -> #[parallelism(k.width(8))] flat_map(|n| k.expand(8, n));
        let out_0 = s4.a -> collect();
        let out_1 = s4.b -> collect();
        let out_2 = s6 -> collect();
        let out_3 = s8 -> collect();
        let out_4 = s6 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_39(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = s0 -> #[partition_custom(|n, subtasks| k.choose(1, *n, subtasks))] #[parallelism(k.width(1))] #[side(a)] process(|n, ctx| { k.expand(1, n).for_each(|n| a.emit(n)); if k.keeps(1, n) { ctx.emit(n) } });
        let s2 = s1 -> flat_map(|n| k.expand(2, n));
        let s3 = s2 -> #[parallelism(k.width(3))] split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s3.a -> #[parallelism(k.width(4))] split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = connect(#[broadcast] s3.b, #[forward] s0) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let out_0 = s1.a -> collect();
        let out_1 = s4.a -> collect();
        let out_2 = s4.b -> collect();
        let out_3 = s5 -> collect();
        let out_4 = s1 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_40(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = range(k.input(1));
        let s2 = s1 -> split { n if k.route(2, n) == 0 => a, n if k.route(2, n) == 1 => [a, b], n if k.route(2, n) == 2 => b, _ => [] };
        let s3 = s2.a -> #[parallelism(k.width(3))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(3, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s4 = s2.b -> #[rescale] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(4, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s5 = s0 -> #[rebalance] #[parallelism(k.width(5))] split { n if k.route(5, n) == 0 => a, n if k.route(5, n) == 1 => [a, b], n if k.route(5, n) == 2 => b, _ => [] };
        let s6 = s5.b -> #[rescale] map(|n| k.map(6, n));
        let s7 = s4 -> key_by(|n| k.key(7, *n)) -> count() -> map(|(key, count)| k.join(key, count));
        let out_0 = s3 -> collect();
        let out_1 = s5.a -> collect();
        let out_2 = s6 -> collect();
        let out_3 = s7 -> collect();
        let out_4 = s2.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_41(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = range(k.input(1));
        let s2 = generate(|subtask, subtasks| k.input(2).skip(subtask).step_by(subtasks));
        let s3 = s2 -> #[rebalance] #[parallelism(k.width(3))] filter(|n| k.keeps(3, *n));
        let s4 = s1 -> #[rescale] #[parallelism(k.width(4))] split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = connect(s4.b, #[global] s4.b) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s6 = s3 -> #[side(a)] process(|n, ctx| { k.expand(6, n).for_each(|n| a.emit(n)); if k.keeps(6, n) { ctx.emit(n) } });
        let s7 = union(s6, s0) -> key_by(|n| k.key(7, *n)) -> count() -> map(|(key, count)| k.join(key, count));
        let out_0 = s4.a -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s6.a -> collect();
        let out_3 = s7 -> collect();
        let out_4 = s2 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_42(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = s1 -> #[parallelism(k.width(2))] map(|n| k.map(2, n));
        let s3 = s2 -> key_by(|n| k.key(3, *n)) -> #[parallelism(k.width(3))] window(until_end()) -> fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s4 = s0 -> key_by(|n| k.key(4, *n)) -> #[parallelism(k.width(4))] fold(0, |all, n| k.join(all, n)) -> map(|(key, all)| k.join(key, all));
        let s5 = connect(#[broadcast] s3, s1) -> #[parallelism(k.width(5))] co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s6 = connect(#[first] #[broadcast] s0, s1) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let out_0 = s4 -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s6 -> collect();
        let out_3 = s6 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_43(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = generate(|subtask, subtasks| k.input(0).skip(subtask).step_by(subtasks));
        let s1 = s0 -> #[parallelism(k.width(1))] filter(|n| k.keeps(1, *n));
        let s2 = union(#[global] s1, #[global] s1) -> map(|n| k.map(2, n));
        let s3 = union(s2, #[rescale] s2) -> #[parallelism(k.width(3))] flat_map(|n| k.expand(3, n));
        let s4 = union(#[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] s3, s2) -> #[parallelism(k.width(4))] split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = s4.b -> #[global] #[parallelism(k.width(5))] split { n if k.route(5, n) == 0 => a, n if k.route(5, n) == 1 => [a, b], n if k.route(5, n) == 2 => b, _ => [] };
        let s6 = connect(#[rescale] s5.a, #[global] s5.a) -> #[parallelism(k.width(6))] co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let out_0 = s4.a -> collect();
        let out_1 = s5.b -> collect();
        let out_2 = s6 -> collect();
        let out_3 = s4.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_44(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = #[parallelism(k.width(1))] read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = #[parallelism(k.width(2))] read_lines(k.file(2)) -> try_map(|line| line.parse::<u64>());
        let s3 = s1 -> split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s3.b -> #[parallelism(k.width(4))] filter(|n| k.keeps(4, *n));
        let s5 = s2 -> #[rebalance] #[parallelism(k.width(5))] split { n if k.route(5, n) == 0 => a, n if k.route(5, n) == 1 => [a, b], n if k.route(5, n) == 2 => b, _ => [] };
        let s6 = s1 -> #[rebalance] #[parallelism(k.width(6))] split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let s7 = union(s3.a, #[rescale] s1, s3.b) -> split { n if k.route(7, n) == 0 => a, n if k.route(7, n) == 1 => [a, b], n if k.route(7, n) == 2 => b, _ => [] };
        let s8 = union(s4, s7.select(a, b)) -> #[parallelism(k.width(8))] filter(|n| k.keeps(8, *n));
        let s9 = s3.a -> map(|n| k.map(9, n));
        let s10 = s8 -> #[partition_custom(|n, subtasks| k.choose(10, *n, subtasks))] #[parallelism(k.width(10))] split { n if k.route(10, n) == 0 => a, n if k.route(10, n) == 1 => [a, b], n if k.route(10, n) == 2 => b, _ => [] };
        let out_0 = s0 -> collect();
        let out_1 = s5.a -> collect();
        let out_2 = s5.b -> collect();
        let out_3 = s6.a -> collect();
        let out_4 = s6.b -> collect();
        let out_5 = s7.a -> collect();
        let out_6 = s7.b -> collect();
        let out_7 = s9 -> collect();
        let out_8 = s10.a -> collect();
        let out_9 = s10.b -> collect();
        let out_10 = s0 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5, out.out_6, out.out_7, out.out_8, out.out_9, out.out_10]))
}

fn job_45(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0)).unordered();
        let s1 = s0 -> map(|n| k.map(1, n));
        let s2 = s1 -> #[shuffle] #[parallelism(k.width(2))] split { n if k.route(2, n) == 0 => a, n if k.route(2, n) == 1 => [a, b], n if k.route(2, n) == 2 => b, _ => [] };
        let s3 = union(s2.a, s1) -> key_by(|n| k.key(3, *n)) -> #[parallelism(k.width(3))] window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s4 = s2.b -> #[parallelism(k.width(4))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(4, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let out_0 = s3 -> collect();
        let out_1 = s4 -> collect();
        let out_2 = s2.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_46(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0));
        let s1 = range(k.input(1)).unordered();
        let s2 = #[parallelism(k.width(2))] generate(|subtask, subtasks| k.input(2).skip(subtask).step_by(subtasks));
        let s3 = connect(#[first] s2, #[rebalance] s0) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s4 = s1 -> #[rebalance] split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = union(#[shuffle] s2, #[global] s4.a) -> #[parallelism(k.width(5))] split { n if k.route(5, n) == 0 => a, n if k.route(5, n) == 1 => [a, b], n if k.route(5, n) == 2 => b, _ => [] };
        let s6 = s5.b -> #[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] #[parallelism(k.width(6))] flat_map(|n| k.expand(6, n));
        let s7 = s5.a -> key_by(|n| k.key(7, *n)) -> #[parallelism(k.width(7))] window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s8 = s6 -> key_by(|n| k.key(8, *n)) -> #[parallelism(k.width(8))] window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s9 = union(s4.b, #[shuffle] s8) -> #[parallelism(k.width(9))] #[side(a)] process(|n, ctx| { k.expand(9, n).for_each(|n| a.emit(n)); if k.keeps(9, n) { ctx.emit(n) } });
        let s10 = s9.a -> #[shuffle] #[parallelism(k.width(10))] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(10, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let out_0 = s3 -> collect();
        let out_1 = s7 -> collect();
        let out_2 = s9 -> collect();
        let out_3 = s10 -> collect();
        let out_4 = s7 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_47(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0)).unordered();
        let s1 = read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = range(k.input(2));
        let s3 = union(#[forward] s2, #[rebalance] s0) -> filter(|n| k.keeps(3, *n));
        let s4 = union(s3, #[shuffle] s1, #[global] s1) -> #[parallelism(k.width(4))] filter(|n| k.keeps(4, *n));
        let s5 = union(s1, #[forward] s2, s3) -> map(|n| k.map(5, n));
        let s6 = union(s1, #[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] s5, #[rescale] s5) -> split { n if k.route(6, n) == 0 => a, n if k.route(6, n) == 1 => [a, b], n if k.route(6, n) == 2 => b, _ => [] };
        let s7 = s5 -> #[rescale] #[parallelism(k.width(7))] map(|n| k.map(7, n));
        let s8 = s0 -> #[partition_custom(|n, subtasks| k.choose(8, *n, subtasks))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let out_0 = s4 -> collect();
        let out_1 = s6.a -> collect();
        let out_2 = s6.b -> collect();
        let out_3 = s7 -> collect();
        let out_4 = s8 -> collect();
        let out_5 = s1 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4, out.out_5]))
}

fn job_48(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] k.list(0);
        let s1 = #[parallelism(k.width(1))] k.list(1);
        let s2 = connect(#[first] s1, s0) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s3 = s2 -> #[parallelism(k.width(3))] #[side(a)] process(|n, ctx| { k.expand(3, n).for_each(|n| a.emit(n)); if k.keeps(3, n) { ctx.emit(n) } });
        let s4 = s0 -> #[parallelism(k.width(4))] iterate { connect(self -> key_by(|n| k.key(4, *n)), s3 -> key_by(|n| k.key(4, *n))) -> #[state(count: u64 = 0)] co_process { left(n, ctx) => { *count += 1; k.expand(4, n).for_each(|n| ctx.emit(Err(n))) }, right(n, ctx) => { *count += 1; k.expand(4, n).for_each(|n| ctx.emit(Err(n))) }, end(ctx) => ctx.emit(Ok(k.join(*ctx.key(), *count))) } -> split { Err(n) if k.returns(4, n) => [again(n), a(n)], Err(n) | Ok(n) => a(n) } };
        let s5 = s2 -> #[parallelism(k.width(5))] iterate { connect(self -> key_by(|n| k.key(5, *n)), s3 -> key_by(|n| k.key(5, *n))) -> #[state(count: u64 = 0)] co_process { left(n, ctx) => { *count += 1; k.expand(5, n).for_each(|n| ctx.emit(Err(n))) }, right(n, ctx) => { *count += 1; k.expand(5, n).for_each(|n| ctx.emit(Err(n))) }, end(ctx) => ctx.emit(Ok(k.join(*ctx.key(), *count))) } -> split { Err(n) if k.returns(5, n) => [again(n), a(n)], Err(n) | Ok(n) => a(n) } };
        let s6 = s3.a -> #[parallelism(k.width(6))] iterate { self -> #[rebalance] #[parallelism(k.width(100 + 6))] flat_map(|n| k.expand(6, n)) -> split { n if k.returns(6, n) => [again, a], _ => a } };
        let s7 = s4.a -> #[parallelism(k.width(7))] #[side(a)] process(|n, ctx| { k.expand(7, n).for_each(|n| a.emit(n)); if k.keeps(7, n) { ctx.emit(n) } });
        let s8 = s5.a -> key_by(|n| k.key(8, *n)) -> window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let s9 = s6.a -> #[rebalance] process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(9, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let out_0 = s7 -> collect();
        let out_1 = s7.a -> collect();
        let out_2 = s8 -> collect();
        let out_3 = s9 -> collect();
        let out_4 = s3 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_49(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0));
        let s1 = range(k.input(1));
        let s2 = read_lines(k.file(2)) -> try_map(|line| line.parse::<u64>());
        let s3 = s2 -> #[partition_custom(|n, subtasks| k.choose(3, *n, subtasks))] split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s3.a -> #[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] #[parallelism(k.width(4))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let s5 = connect(#[first] #[broadcast] s1, s0) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s6 = union(s4, s4) -> key_by(|n| *n) -> #[parallelism(k.width(6))] #[when(k.is_on(6))] dedup() -> map(|n| k.map(6, n));
        let s7 = s1 -> #[parallelism(k.width(7))] #[when(k.is_on(7))] flat_map(|n| k.expand(7, n));
        let out_0 = s3.b -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s6 -> collect();
        let out_3 = s7 -> collect();
        let out_4 = s6 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_50(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] range(k.input(0)).unordered();
        let s1 = elements(k.input(1));
        let s2 = s1 -> #[parallelism(k.width(2))] #[when(k.is_on(2))] flat_map(|n| k.expand(2, n));
        let s3 = s1 -> process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(3, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s4 = union(#[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] s2, #[rebalance] s3) -> #[parallelism(k.width(4))] split { n if k.route(4, n) == 0 => a, n if k.route(4, n) == 1 => [a, b], n if k.route(4, n) == 2 => b, _ => [] };
        let s5 = union(s0, s4.a) -> #[parallelism(k.width(5))] iterate { self -> #[rebalance] #[parallelism(k.width(100 + 5))] flat_map(|n| k.expand(5, n)) -> split { n if k.returns(5, n) => [again, a], _ => a } };
        let s6 = s4.b -> #[global] #[when(k.is_on(6))] flat_map(|n| k.expand(6, n));
        let s7 = s6 -> flat_map(|n| k.expand(7, n));
        let s8 = s5.a -> iterate { self -> #[rebalance] #[parallelism(k.width(100 + 8))] flat_map(|n| k.expand(8, n)) -> split { n if k.returns(8, n) => [again, a], _ => a } };
        let s9 = s5.a -> #[parallelism(k.width(9))] iterate { connect(self -> key_by(|n| k.key(9, *n)), s7 -> key_by(|n| k.key(9, *n))) -> #[state(count: u64 = 0)] co_process { left(n, ctx) => { *count += 1; k.expand(9, n).for_each(|n| ctx.emit(Err(n))) }, right(n, ctx) => { *count += 1; k.expand(9, n).for_each(|n| ctx.emit(Err(n))) }, end(ctx) => ctx.emit(Ok(k.join(*ctx.key(), *count))) } -> split { Err(n) if k.returns(9, n) => [again(n), a(n)], Err(n) | Ok(n) => a(n) } };
        let out_0 = s8.a -> collect();
        let out_1 = s9.a -> collect();
        let out_2 = s2 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_51(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] read_lines(k.file(0)) -> try_map(|line| line.parse::<u64>());
        let s1 = read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = k.list(2);
        let s3 = s1 -> split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s0 -> #[parallelism(k.width(4))] iterate { self -> #[rebalance] #[parallelism(k.width(100 + 4))] flat_map(|n| k.expand(4, n)) -> split { n if k.returns(4, n) => [again, a], _ => a } };
        let s5 = s2 -> #[parallelism(k.width(5))] #[when(k.is_on(5))] flat_map(|n| k.expand(5, n));
        let s6 = s4.a -> #[parallelism(k.width(6))] flat_map(|n| k.expand(6, n));
        let s7 = s6 -> key_by(|n| k.key(7, *n)) -> #[parallelism(k.width(7))] count() -> map(|(key, count)| k.join(key, count));
        let s8 = s7 -> key_by(|n| k.key(8, *n)) -> #[parallelism(k.width(8))] window(until_end()) -> count() -> map(|(key, count)| k.join(key, count));
        let out_0 = s3.a -> collect();
        let out_1 = s3.b -> collect();
        let out_2 = s5 -> collect();
        let out_3 = s8 -> collect();
        let out_4 = s3.b -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_52(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = #[parallelism(k.width(1))] generate(|subtask, subtasks| k.input(1).skip(subtask).step_by(subtasks));
        let s2 = s0 -> key_by(|n| *n) -> #[when(k.is_on(2))] dedup() -> map(|n| k.map(2, n));
        let s3 = union(s1, s1, s2) -> key_by(|n| *n) -> #[when(k.is_on(3))] dedup() -> map(|n| k.map(3, n));
        let s4 = connect(#[partition_custom(|n, subtasks| k.choose(4, *n, subtasks))] s3, #[global] s3) -> co_map { left(n) => k.join(n, 0), right(n) => k.join(n, 1) };
        let s5 = s1 -> key_by(|n| k.key(5, *n)) -> #[parallelism(k.width(5))] count() -> map(|(key, count)| k.join(key, count));
        let s6 = s5 -> iterate { connect(self -> key_by(|n| k.key(6, *n)), s4 -> key_by(|n| k.key(6, *n))) -> #[state(count: u64 = 0)] co_process { left(n, ctx) => { *count += 1; k.expand(6, n).for_each(|n| ctx.emit(Err(n))) }, right(n, ctx) => { *count += 1; k.expand(6, n).for_each(|n| ctx.emit(Err(n))) }, end(ctx) => ctx.emit(Ok(k.join(*ctx.key(), *count))) } -> split { Err(n) if k.returns(6, n) => [again(n), a(n)], Err(n) | Ok(n) => a(n) } };
        let out_0 = s6.a -> collect();
        let out_1 = s1 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1]))
}

fn job_53(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] k.list(0);
        let s1 = k.list(1);
        let s2 = #[parallelism(k.width(2))] range(k.input(2)).unordered();
        let s3 = union(s0, s1, s0) -> #[parallelism(k.width(3))] #[when(k.is_on(3))] flat_map(|n| k.expand(3, n));
        let s4 = s3 -> #[shuffle] map(|n| k.map(4, n));
        let s5 = union(#[global] s2, s0) -> iterate { self -> #[rebalance] #[parallelism(k.width(100 + 5))] flat_map(|n| k.expand(5, n)) -> split { n if k.returns(5, n) => [again, a], _ => a } };
        let s6 = union(s4, s1, s3) -> key_by(|n| k.key(6, *n)) -> count() -> map(|(key, count)| k.join(key, count));
        let s7 = union(#[global] s1, s6, #[rebalance] s6) -> #[parallelism(k.width(7))] #[when(k.is_on(7))] flat_map(|n| k.expand(7, n));
        let s8 = s4 -> #[parallelism(k.width(8))] split { n if k.route(8, n) == 0 => a, n if k.route(8, n) == 1 => [a, b], n if k.route(8, n) == 2 => b, _ => [] };
        let s9 = s5.a -> #[global] #[parallelism(k.width(9))] map(|n, ctx| k.join(n, ctx.subtask() as u64));
        let out_0 = s7 -> collect();
        let out_1 = s8.a -> collect();
        let out_2 = s8.b -> collect();
        let out_3 = s9 -> collect();
        let out_4 = s5.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

fn job_54(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = range(k.input(0));
        let s1 = s0 -> #[rescale] map(|n| k.map(1, n));
        let s2 = s1 -> #[parallelism(k.width(2))] iterate { self -> #[rebalance] #[parallelism(k.width(100 + 2))] flat_map(|n| k.expand(2, n)) -> split { n if k.returns(2, n) => [again, a], _ => a } };
        let s3 = s2.a -> #[parallelism(k.width(3))] split { n if k.route(3, n) == 0 => a, n if k.route(3, n) == 1 => [a, b], n if k.route(3, n) == 2 => b, _ => [] };
        let s4 = s1 -> #[parallelism(k.width(4))] iterate { connect(self -> key_by(|n| k.key(4, *n)), s3.b -> key_by(|n| k.key(4, *n))) -> #[state(count: u64 = 0)] co_process { left(n, ctx) => { *count += 1; k.expand(4, n).for_each(|n| ctx.emit(Err(n))) }, right(n, ctx) => { *count += 1; k.expand(4, n).for_each(|n| ctx.emit(Err(n))) }, end(ctx) => ctx.emit(Ok(k.join(*ctx.key(), *count))) } -> split { Err(n) if k.returns(4, n) => [again(n), a(n)], Err(n) | Ok(n) => a(n) } };
        let out_0 = s3.a -> collect();
        let out_1 = s4.a -> collect();
        let out_2 = s4.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2]))
}

fn job_55(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = elements(k.input(0));
        let s1 = k.list(1);
        let s2 = s1 -> #[rescale] split { n if k.route(2, n) == 0 => a, n if k.route(2, n) == 1 => [a, b], n if k.route(2, n) == 2 => b, _ => [] };
        let s3 = s1 -> #[when(k.is_on(3))] flat_map(|n| k.expand(3, n));
        let s4 = union(s2.b, s2.select(a, b), s3) -> key_by(|n| *n) -> #[when(k.is_on(4))] dedup() -> map(|n| k.map(4, n));
        let s5 = union(s2.select(a, b), #[global] s4) -> process { record(n, ctx) => ctx.emit(n), end(ctx) => k.trailer(5, ctx.subtask()).for_each(|n| ctx.emit(n)) };
        let s6 = union(s2.b, s2.a, s0) -> key_by(|n| *n) -> #[when(k.is_on(6))] dedup() -> map(|n| k.map(6, n));
        let s7 = s5 -> #[rebalance] #[parallelism(k.width(7))] #[side(a)] process(|n, ctx| { k.expand(7, n).for_each(|n| a.emit(n)); if k.keeps(7, n) { ctx.emit(n) } });
        let s8 = s6 -> #[rescale] map(|n| k.map(8, n));
        let out_0 = s7 -> collect();
        let out_1 = s7.a -> collect();
        let out_2 = s8 -> collect();
        let out_3 = s2.b -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_56(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = k.list(0);
        let s1 = s0 -> #[parallelism(k.width(1))] #[when(k.is_on(1))] flat_map(|n| k.expand(1, n));
        let s2 = union(s1, #[partition_custom(|n, subtasks| k.choose(2, *n, subtasks))] s1) -> #[parallelism(k.width(2))] iterate { self -> #[rebalance] #[parallelism(k.width(100 + 2))] flat_map(|n| k.expand(2, n)) -> split { n if k.returns(2, n) => [again, a], _ => a } };
        let s3 = s2.a -> #[parallelism(k.width(3))] iterate { connect(self -> key_by(|n| k.key(3, *n)), s1 -> key_by(|n| k.key(3, *n))) -> #[state(count: u64 = 0)] co_process { left(n, ctx) => { *count += 1; k.expand(3, n).for_each(|n| ctx.emit(Err(n))) }, right(n, ctx) => { *count += 1; k.expand(3, n).for_each(|n| ctx.emit(Err(n))) }, end(ctx) => ctx.emit(Ok(k.join(*ctx.key(), *count))) } -> split { Err(n) if k.returns(3, n) => [again(n), a(n)], Err(n) | Ok(n) => a(n) } };
        let s4 = union(s2.a, s2.a) -> key_by(|n| *n) -> #[parallelism(k.width(4))] #[when(k.is_on(4))] dedup() -> map(|n| k.map(4, n));
        let s5 = s2.a -> key_by(|n| *n) -> #[parallelism(k.width(5))] #[when(k.is_on(5))] dedup() -> map(|n| k.map(5, n));
        let s6 = union(#[global] s4, #[partition_custom(|n, subtasks| k.choose(6, *n, subtasks))] s2.a) -> #[parallelism(k.width(6))] iterate { self -> #[rebalance] #[parallelism(k.width(100 + 6))] flat_map(|n| k.expand(6, n)) -> split { n if k.returns(6, n) => [again, a], _ => a } };
        let out_0 = s3.a -> collect();
        let out_1 = s5 -> collect();
        let out_2 = s6.a -> collect();
        let out_3 = s0 -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3]))
}

fn job_57(trial: &Trial) -> Outputs {
    let k = trial.knobs.clone();
    let out = trial.run(dataflow! {
        #![distributed]
        let s0 = #[parallelism(k.width(0))] read_lines(k.file(0)) -> try_map(|line| line.parse::<u64>());
        let s1 = read_lines(k.file(1)) -> try_map(|line| line.parse::<u64>());
        let s2 = s0 -> iterate { self -> #[rebalance] #[parallelism(k.width(100 + 2))] flat_map(|n| k.expand(2, n)) -> split { n if k.returns(2, n) => [again, a], _ => a } };
        let s3 = s1 -> #[parallelism(k.width(3))] iterate { connect(self -> key_by(|n| k.key(3, *n)), s1 -> key_by(|n| k.key(3, *n))) -> #[state(count: u64 = 0)] co_process { left(n, ctx) => { *count += 1; k.expand(3, n).for_each(|n| ctx.emit(Err(n))) }, right(n, ctx) => { *count += 1; k.expand(3, n).for_each(|n| ctx.emit(Err(n))) }, end(ctx) => ctx.emit(Ok(k.join(*ctx.key(), *count))) } -> split { Err(n) if k.returns(3, n) => [again(n), a(n)], Err(n) | Ok(n) => a(n) } };
        let s4 = s3.a -> key_by(|n| *n) -> #[parallelism(k.width(4))] #[when(k.is_on(4))] dedup() -> map(|n| k.map(4, n));
        let s5 = s0 -> iterate { self -> #[rebalance] #[parallelism(k.width(100 + 5))] flat_map(|n| k.expand(5, n)) -> split { n if k.returns(5, n) => [again, a], _ => a } };
        let s6 = s0 -> iterate { connect(self -> key_by(|n| k.key(6, *n)), s5.a -> key_by(|n| k.key(6, *n))) -> #[state(count: u64 = 0)] co_process { left(n, ctx) => { *count += 1; k.expand(6, n).for_each(|n| ctx.emit(Err(n))) }, right(n, ctx) => { *count += 1; k.expand(6, n).for_each(|n| ctx.emit(Err(n))) }, end(ctx) => ctx.emit(Ok(k.join(*ctx.key(), *count))) } -> split { Err(n) if k.returns(6, n) => [again(n), a(n)], Err(n) | Ok(n) => a(n) } };
        let s7 = s0 -> #[parallelism(k.width(7))] map(|n| k.map(7, n));
        let out_0 = s2.a -> collect();
        let out_1 = s4 -> collect();
        let out_2 = s6.a -> collect();
        let out_3 = s7 -> collect();
        let out_4 = s5.a -> collect();
    })?;
    Ok((out.report().clone(), vec![out.out_0, out.out_1, out.out_2, out.out_3, out.out_4]))
}

pub const ALL: &[fn(&Trial) -> Outputs] = &[
    job_0,
    job_1,
    job_2,
    job_3,
    job_4,
    job_5,
    job_6,
    job_7,
    job_8,
    job_9,
    job_10,
    job_11,
    job_12,
    job_13,
    job_14,
    job_15,
    job_16,
    job_17,
    job_18,
    job_19,
    job_20,
    job_21,
    job_22,
    job_23,
    job_24,
    job_25,
    job_26,
    job_27,
    job_28,
    job_29,
    job_30,
    job_31,
    job_32,
    job_33,
    job_34,
    job_35,
    job_36,
    job_37,
    job_38,
    job_39,
    job_40,
    job_41,
    job_42,
    job_43,
    job_44,
    job_45,
    job_46,
    job_47,
    job_48,
    job_49,
    job_50,
    job_51,
    job_52,
    job_53,
    job_54,
    job_55,
    job_56,
    job_57,
];
