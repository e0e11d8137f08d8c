//! Sizes, rates and times as people write them.

use crate::statistics::figure;

/// As in a server's configuration: `kb` is 1024 and `k` is 1000.
const BYTE_UNITS: [(&str, u64); 10] = [
    ("tb", 1 << 40),
    ("gb", 1 << 30),
    ("mb", 1 << 20),
    ("kb", 1 << 10),
    ("t", 1_000_000_000_000),
    ("g", 1_000_000_000),
    ("m", 1_000_000),
    ("k", 1000),
    ("b", 1),
    ("", 1),
];

pub fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace("ib", "b");
    BYTE_UNITS.iter().find_map(|(unit, bytes)| {
        let number: f64 = text.strip_suffix(unit)?.trim_end().parse().ok()?;
        (number >= 0.0 && number.is_finite()).then_some((number * *bytes as f64) as u64)
    })
}

/// Reads `0.95` or `95%`.
pub fn parse_share(text: &str) -> Result<f64, &'static str> {
    let (digits, whole) = text.strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
    let share = digits.trim().parse().ok().map(|number: f64| number / whole);
    share.filter(|&share| share > 0.0 && share < 1.0).ok_or("write it as 0.95 or 95%, below 100%")
}

/// Text that is safe on a terminal: control characters and bytes that are not UTF-8 are escaped.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match letter {
                '"' | '\'' => text.push(letter),
                _ => text.extend(letter.escape_debug()),
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

pub fn duration(seconds: f64) -> String {
    let units = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")];
    let (length, unit) =
        units.into_iter().find(|unit| seconds >= 2.0 * unit.0).unwrap_or((1.0, "s"));
    format!("{:.0} {unit}", seconds / length)
}

pub fn bytes(count: f64) -> String {
    scaled(count, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"])
}

pub fn count(count: f64) -> String {
    scaled(count, 1000.0, &["", "k", "M", "G"])
}

pub fn microseconds(time_us: f64) -> String {
    scaled(time_us, 1000.0, &[" µs", " ms", " s"])
}

pub fn percent(share: f64) -> String {
    scaled(100.0 * share, 1.0, &["%"])
}

fn scaled(value: f64, step: f64, units: &[&str]) -> String {
    let power = (1..units.len()).take_while(|&power| value >= step.powi(power as i32)).count();
    let digits = figure(value / step.powi(power as i32));
    let short = if digits.contains('.') { digits.trim_end_matches('0') } else { &digits };
    format!("{}{}", short.trim_end_matches('.'), units[power])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes() {
        let sizes =
            ["64mb", " 1.5 GiB", "2K", "100", "-1mb", "inf", "1,5gb", "mb"].map(parse_bytes);
        assert_eq!(sizes[..4], [64 << 20, 3 << 29, 2000, 100].map(Some));
        assert_eq!(sizes[4..], [None; 4]);
    }

    #[test]
    fn writes_three_digits() {
        let texts = [bytes(1536.0), count(100_000.0), microseconds(1234.0), percent(0.0)];
        assert_eq!(texts, ["1.5 KiB", "100k", "1.23 ms", "0%"]);
    }
}
