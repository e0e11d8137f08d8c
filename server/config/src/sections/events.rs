//! The classes of keyspace event that `notify-keyspace-events` selects.

use rondo_model::EventClasses;

use crate::prelude::*;

/// In the order in which Redis prints them.
const LETTERS: [(u8, EventClasses); 22] = [
    (b'A', EventClasses::ALL),
    (b'g', EventClasses::GENERIC),
    (b'$', EventClasses::STRING),
    (b'l', EventClasses::LIST),
    (b's', EventClasses::SET),
    (b'h', EventClasses::HASH),
    (b'z', EventClasses::SORTED_SET),
    (b'x', EventClasses::EXPIRED),
    (b'e', EventClasses::EVICTED),
    (b't', EventClasses::STREAM),
    (b'd', EventClasses::MODULE),
    (b'a', EventClasses::ARRAY),
    (b'n', EventClasses::NEW),
    (b'o', EventClasses::OVERWRITTEN),
    (b'c', EventClasses::TYPE_CHANGED),
    (b'K', EventClasses::KEYSPACE),
    (b'E', EventClasses::KEYEVENT),
    (b'm', EventClasses::KEY_MISS),
    (b'S', EventClasses::SUBKEYSPACE),
    (b'T', EventClasses::SUBKEYEVENT),
    (b'I', EventClasses::SUBKEYSPACE_ITEM),
    (b'V', EventClasses::SUBKEYSPACE_EVENT),
];

/// One letter for each class.
pub struct EventLetters;

impl Format<EventClasses> for EventLetters {
    fn parse(&self, text: &[u8], setting: &mut EventClasses) -> Result<(), ValueError> {
        let class = |byte| LETTERS.iter().find(|(letter, _)| letter == byte).map(|entry| entry.1);
        *setting = text.iter().map(class).collect::<Option<_>>().ok_or(ValueError::EventClass)?;
        Ok(())
    }

    fn print(&self, setting: &EventClasses) -> String {
        // Beside `A`, Redis prints no lower-case letter but `m`, though `n`, `o` and `c` stay on.
        let hidden = |letter| setting.contains(EventClasses::ALL) && !b"AKEmSTIV".contains(letter);
        let shown =
            LETTERS.iter().filter(|(letter, class)| setting.contains(*class) && !hidden(letter));
        shown.map(|(letter, _)| char::from(*letter)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_come_back_in_the_order_of_redis() {
        let cases = [
            ("", ""),
            ("KEg$lshzxetdmnoc", "g$lshzxetdnocKEm"),
            ("g$lshzxetda", "A"),
            ("VITSmnEKA", "AKEmSTIV"),
        ];
        for (given, printed) in cases {
            let mut classes = EventClasses::all();
            EventLetters.parse(given.as_bytes(), &mut classes).unwrap();
            assert_eq!(EventLetters.print(&classes), printed);
        }
    }
}
