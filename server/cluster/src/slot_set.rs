//! A set of slots, laid out as the bus sends it.

use std::fmt;

use rondo_resp::slot::SLOT_COUNT;

const WORD_BITS: usize = u64::BITS as usize;

#[derive(Clone, PartialEq, Eq)]
pub struct SlotSet([[u8; 8]; SLOT_COUNT / WORD_BITS]);

impl SlotSet {
    pub const BYTES: usize = SLOT_COUNT / 8;
    pub const EMPTY: SlotSet = SlotSet([[0; 8]; SLOT_COUNT / WORD_BITS]);

    pub fn from_bytes(bytes: &[u8; SlotSet::BYTES]) -> SlotSet {
        let mut set = SlotSet::EMPTY;
        set.0.as_flattened_mut().copy_from_slice(bytes);
        set
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_flattened()
    }

    pub fn contains(&self, slot: usize) -> bool {
        self.as_bytes()[slot / 8] & 1 << (slot % 8) != 0
    }

    pub fn set(&mut self, slot: usize, is_in: bool) {
        let byte = &mut self.0.as_flattened_mut()[slot / 8];
        *byte = *byte & !(1 << (slot % 8)) | u8::from(is_in) << (slot % 8);
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| u64::from_le_bytes(*word).count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        *self == SlotSet::EMPTY
    }

    /// In ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.iter().enumerate().flat_map(|(index, word)| {
            let mut rest = u64::from_le_bytes(*word);
            std::iter::from_fn(move || {
                let bit = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
                rest &= rest - 1;
                Some(index * WORD_BITS + bit)
            })
        })
    }
}

impl Default for SlotSet {
    fn default() -> SlotSet {
        SlotSet::EMPTY
    }
}

impl FromIterator<usize> for SlotSet {
    fn from_iter<Slots: IntoIterator<Item = usize>>(slots: Slots) -> SlotSet {
        let mut set = SlotSet::EMPTY;
        slots.into_iter().for_each(|slot| set.set(slot, true));
        set
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_set().entries(self.iter()).finish()
    }
}
