//! An unknown stream, tag, operator, window, arm or annotation is shown the nearest name.

use dataflow::prelude::*;

fn stream() {
    let _ = dataflow! {
        let numbers = range(0..10);
        nubmers -> print();
    };
}

fn stream_that_is_also_read_rightly() {
    let _ = dataflow! {
        let numbers = range(0..10);
        numbers -> print();
        number -> map(|n| n + 1) -> print();
    };
}

fn stream_declared_later() {
    let _ = dataflow! {
        doubled -> print();
        let doubled = range(0..10) -> map(|n| n * 2);
    };
}

fn tag() {
    let _ = dataflow! {
        let numbers = range(0..10) -> split { n if n % 2 == 0 => even, _ => odd };
        numbers.even -> print();
        numbers.od -> print();
    };
}

fn selected_tag() {
    let _ = dataflow! {
        let numbers = range(0..10) -> split { n if n % 2 == 0 => even, _ => odd };
        numbers.select(even, prime) -> print();
    };
}

fn operator() {
    let _ = dataflow! {
        range(0..10) -> fitler(|n| *n > 3) -> print();
    };
}

fn operator_like_no_other() {
    let _ = dataflow! {
        range(0..10) -> sessionize() -> print();
    };
}

fn sink() {
    let _ = dataflow! {
        range(0..10) -> prnt();
    };
}

fn merge() {
    let _ = dataflow! {
        let numbers = range(0..10);
        unoin(numbers, numbers) -> print();
    };
}

fn window() {
    let _ = dataflow! {
        range(0..10) -> window_all(tumbling_cuont(3)) -> count() -> print();
    };
}

fn annotation() {
    let _ = dataflow! {
        range(0..10) -> #[paralelism(2)] print();
    };
}

fn job_annotation() {
    let _ = dataflow! {
        #![nmae("numbers")]
        range(0..10) -> print();
    };
}

fn result_of_a_job_with_a_mistake() -> dataflow::Result<Vec<i32>> {
    let job = dataflow! {
        let numbers = range(0..10) -> fliter(|n| *n > 2) -> collect();
    };
    Ok(job.run()?.numbers)
}

fn main() {}
