//! What a new job makes of a single object in the savepoint that it starts from.

use std::ops::Range;

use dataflow::prelude::*;
use dataflow::testing::Script;

use super::support::Remote;
use crate::common::within_deadline;
use crate::support::*;

#[test]
#[ignore = "needs a server"]
fn a_new_job_keeps_the_saved_records_of_an_object_or_refuses_to_replace_it() {
    within_deadline(|| {
        let (remote, scratch) = (Remote::new(), Scratch::new());
        let start = |name: &str, options: Options| {
            let (script, out) = (Script::new(), write_lines(remote.url(name)));
            let lines = script.left_open();
            (script, dataflow! { #![checkpointed] lines -> #[name("out")] out; }.spawn_with(options))
        };
        let finish_new = |name: &str, numbers: Range<usize>| {
            let folder = Scratch::new();
            let (script, running) = start(name, folder.options(1).start_from(scratch.join("saved")));
            script.records(numbered(numbers)).end();
            running.join()
        };
        let assert_has = |name, numbers| assert_eq!(remote.get(name), text_of(&numbered(numbers)).as_bytes());

        let (script, first) = start("out.txt", scratch.options(1));
        script.records(numbered(0..100)).settle();
        first.savepoint(scratch.join("saved")).unwrap();
        script.records(numbered(100..200)).end();
        first.join().unwrap();
        assert_fails(finish_new("out.txt", 100..110), &["out.txt", "the 100 records from before the savepoint"]);
        assert_has("out.txt", 0..200);

        // An object that is too short to have those records is not the earlier job's.
        remote.put("short.txt", "old");
        remote.delete("out.txt");
        for name in ["out.txt", "short.txt"] {
            finish_new(name, 100..110).unwrap();
            assert_has(name, 100..110);
        }

        // A job that was stopped still has its pieces.
        std::fs::remove_dir_all(scratch.join("saved")).unwrap();
        let (script, stopped) = start("out.txt", scratch.options(1).checkpoint_dir(scratch.join("stopped")));
        script.records(numbered(0..5)).settle();
        stopped.savepoint(scratch.join("saved")).unwrap();
        stopped.stop();
        assert!(stopped.join().unwrap_err().is_stopped());
        finish_new("out.txt", 5..10).unwrap();
        assert_has("out.txt", 0..10);
    });
}
