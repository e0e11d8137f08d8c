//! The C library's functions whose exact behaviour scripts can see.

use std::ffi::{CString, c_int};

/// Appends `number` as `%.{precision}g` prints it.
pub fn write_number(output: &mut Vec<u8>, number: f64, precision: u8) {
    let mut text = [0u8; 48];
    // SAFETY: the format matches the arguments, and `snprintf` keeps within the given size.
    let len = unsafe {
        let precision = c_int::from(precision);
        libc::snprintf(text.as_mut_ptr().cast(), text.len(), c"%.*g".as_ptr(), precision, number)
    };
    output.extend(text.iter().take(len as usize));
}

/// The number that `strtod` reads from the start of `text`, and its length.
pub fn parse_number_prefix(text: &[u8]) -> Option<(f64, usize)> {
    let text = CString::new(text).ok()?;
    let mut end = std::ptr::null_mut();
    // SAFETY: `text` ends with a zero byte and `end` is writable.
    let number = unsafe { libc::strtod(text.as_ptr(), &mut end) };
    let len = end.addr() - text.as_ptr().addr();
    (len > 0).then_some((number, len))
}

/// The CPU time of this thread. The process's CPU time would also count the other cores.
pub fn thread_cpu_seconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
