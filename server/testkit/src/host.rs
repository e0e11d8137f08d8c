//! What a test may need of the host, and what happens where that is missing.

use std::io::Write;
use std::{env, io, thread};

/// Says that the current test cannot run here, after which it should return. With `CI=true` the
/// test fails instead, since a check that never ran would count as passed.
#[track_caller]
pub fn cannot_run(reason: &str) {
    let thread = thread::current();
    let message = format!("{} cannot run here: {reason}", thread.name().unwrap_or("A test"));
    assert!(!env::var("CI").is_ok_and(|value| value == "true"), "{message}");
    // The harness hides what the printing macros write for a test that passes.
    writeln!(io::stderr(), "SKIPPED: {message}").expect("the standard error should be open");
}
