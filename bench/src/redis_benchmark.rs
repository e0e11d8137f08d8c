//! The tests of `redis-benchmark`, command for command, and the forms in which it prints them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use rondo_bench::{Error, Report, Result, Verbatim};

pub const CSV_HEADER: &str = concat!(
    r#""test","rps","avg_latency_ms","min_latency_ms","p50_latency_ms","p95_latency_ms","#,
    r#""p99_latency_ms","max_latency_ms""#
);

/// Each test's title, the names that select it, and its command. `@` stands for a cluster's hash
/// tag, `%` for the value, `#` for `__rand_int__`, and `score` for that or, without `-r`, for 0.
#[rustfmt::skip]
const TESTS: [(&str, &str, &str); 21] = [
    ("PING_INLINE", "ping ping_inline", "PING"),
    ("PING_MBULK", "ping ping_mbulk", "PING"),
    ("SET", "set", "SET key@:# %"),
    ("GET", "get", "GET key@:#"),
    ("INCR", "incr", "INCR counter@:#"),
    ("LPUSH", "lpush", "LPUSH mylist@ %"),
    ("RPUSH", "rpush", "RPUSH mylist@ %"),
    ("LPOP", "lpop", "LPOP mylist@"),
    ("RPOP", "rpop", "RPOP mylist@"),
    ("SADD", "sadd", "SADD myset@ element:#"),
    ("HSET", "hset", "HSET myhash@ element:# %"),
    ("SPOP", "spop", "SPOP myset@"),
    ("ZADD", "zadd", "ZADD myzset@ score element:#"),
    ("ZPOPMIN", "zpopmin", "ZPOPMIN myzset@"),
    ("LPUSH (needed to benchmark LRANGE)", "lrange lrange_100 lrange_300 lrange_500 lrange_600", "LPUSH mylist@ %"),
    ("LRANGE_100 (first 100 elements)", "lrange lrange_100", "LRANGE mylist@ 0 99"),
    ("LRANGE_300 (first 300 elements)", "lrange lrange_300", "LRANGE mylist@ 0 299"),
    ("LRANGE_500 (first 500 elements)", "lrange lrange_500", "LRANGE mylist@ 0 499"),
    ("LRANGE_600 (first 600 elements)", "lrange lrange_600", "LRANGE mylist@ 0 599"),
    ("MSET (10 keys)", "mset", "MSET key@:# % key@:# % key@:# % key@:# % key@:# % key@:# % key@:# % key@:# % key@:# % key@:# %"),
    ("XADD", "xadd", "XADD mystream@ * myfield %"),
];

/// The titles and commands of the tests in the list of `-t`, or of all.
pub fn tests(
    list: Option<&str>,
    value_size: u64,
    is_random: bool,
    is_cluster: bool,
) -> Result<Vec<(String, Verbatim)>> {
    let list = list.map(str::to_lowercase);
    let wanted = list.as_ref().map(|list| Vec::from_iter(list.split_terminator(',')));
    let has = |names: &str, name: &str| names.split(' ').any(|known| known == name);
    let is_known = |name: &str| TESTS.iter().any(|(_, names, _)| has(names, name));
    if let Some(name) = wanted.iter().flatten().find(|name| !is_known(name)) {
        return Err(Error::Options(format!("-t names no test {name:?}; give a command instead")));
    }
    let word = |word| match word {
        "%" => value(value_size),
        "score" => if is_random { "__rand_int__" } else { "0" }.into(),
        _ => {
            let tag = if is_cluster { ":{tag}" } else { "" };
            word.replace('@', tag).replace('#', "__rand_int__").into()
        }
    };
    let chosen = TESTS.iter().filter(|(_, names, _)| {
        wanted.as_ref().is_none_or(|wanted| wanted.iter().any(|name| has(names, name)))
    });
    let test = |&(title, _, command): &(&str, _, &'static str)| {
        let words = command.split(' ').map(word).collect();
        (title.into(), Verbatim { words, is_random, is_inline: title == "PING_INLINE" })
    };
    Ok(chosen.map(test).collect())
}

/// The test of a trailing command.
pub fn custom(command: &[OsString], is_random: bool) -> (String, Verbatim) {
    let words = command.iter().map(|word| word.as_bytes().into()).collect();
    let title = command.join(" ".as_ref()).to_string_lossy().into();
    (title, Verbatim { words, is_random, is_inline: false })
}

/// The value that `redis-benchmark` sends, which comes from C's sample `rand`.
fn value(size: u64) -> Vec<u8> {
    let mut state = 1234u32;
    let next = |_| {
        state = state.wrapping_mul(1_103_515_245).wrapping_add(12_345);
        b'0' + (state >> 16) as u8 % 64
    };
    (0..size).map(next).collect()
}

pub fn csv_row(title: &str, report: &Report) -> String {
    let percentiles = [0.0, 50.0, 95.0, 99.0, 100.0].map(|it| report.latency_us(it));
    let latencies = [report.mean_latency_us()].into_iter().chain(percentiles);
    let cells = String::from_iter(latencies.map(|us| format!(",\"{:.3}\"", us / 1e3)));
    format!("\"{}\",\"{:.2}\"{cells}", title.replace('"', "\"\""), report.operations_per_second())
}

pub fn quiet_line(title: &str, report: &Report) -> String {
    let (rate, p50_ms) = (report.operations_per_second(), report.latency_us(50.0) / 1e3);
    format!("{title}: {rate:.2} requests per second, p50={p50_ms:.3} msec")
}
