//! Mistakes that must not compile, each in `ui/` beside the errors that it must give.
//!
//! Each function in a case makes one mistake. After changing a message, run this with `TRYBUILD=overwrite` and read the
//! difference as a newcomer would.

#[test]
fn mistakes_get_their_errors() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
