//! Finds the longest of some names that a key starts with.
//!
//! Every read of a key asks this, so it is a PATRICIA trie: the descent looks only at the bytes in
//! which names differ, and one comparison at the end checks the rest.

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Node {
    /// The length of what all names below have in common. The key's next byte picks a child.
    depth: u32,
    /// There is a child for each byte from this one on, so picking one takes no search.
    lowest_byte: u8,
    child_count: u16,
    first_child: u32,
    /// The longest name that ends here or above.
    name: u32,
}

impl Node {
    fn leaf(name: u32) -> Node {
        Node { depth: 0, lowest_byte: 0, child_count: 0, first_child: 0, name }
    }
}

struct Name {
    /// The first eight bytes, and which of them the name has.
    head: u64,
    head_mask: u64,
    text: Box<[u8]>,
    /// The longest other name that this one starts with.
    parent: u32,
}

impl Name {
    fn new(text: &[u8]) -> Name {
        let (mut head, mut mask, len) = ([0; 8], [0; 8], text.len().min(8));
        head[..len].copy_from_slice(&text[..len]);
        mask[..len].fill(u8::MAX);
        let (head, head_mask) = (u64::from_ne_bytes(head), u64::from_ne_bytes(mask));
        Name { head, head_mask, text: text.into(), parent: NONE }
    }

    #[inline(always)]
    fn starts(&self, key: &[u8]) -> bool {
        match key.first_chunk() {
            Some(&head) if u64::from_ne_bytes(head) & self.head_mask != self.head => false,
            Some(_) if self.text.len() <= 8 => true,
            _ => key.starts_with(&self.text),
        }
    }
}

pub struct Trie {
    nodes: Vec<Node>,
    names: Vec<Name>,
}

impl Trie {
    /// The names are distinct and sorted.
    pub fn new<'a>(names: impl Iterator<Item = &'a [u8]>) -> Trie {
        let (mut nodes, mut names) = (vec![Node::leaf(NONE)], Vec::from_iter(names.map(Name::new)));
        let mut unbuilt = Vec::from_iter((!names.is_empty()).then_some((0, 0..names.len())));
        while let Some((place, mut below)) = unbuilt.pop() {
            let (first, last) = (&names[below.start].text, &names[below.end - 1].text);
            let depth = first.iter().zip(last).take_while(|(one, other)| one == other).count();
            if first.len() == depth {
                names[below.start].parent = nodes[place].name;
                nodes[place].name = below.start as u32;
                below.start += 1;
            }
            if below.is_empty() {
                continue;
            }
            let byte_of = |name: &Name| name.text[depth];
            let lowest_byte = byte_of(&names[below.start]);
            let child_count = u16::from(byte_of(&names[below.end - 1]) - lowest_byte) + 1;
            let (name, first_child) = (nodes[place].name, nodes.len() as u32);
            nodes[place] =
                Node { depth: depth as u32, lowest_byte, child_count, first_child, name };
            nodes.resize(nodes.len() + usize::from(child_count), Node::leaf(name));
            let mut start = below.start;
            for same in names[below].chunk_by(|one, other| byte_of(one) == byte_of(other)) {
                let child = first_child as usize + usize::from(byte_of(&same[0]) - lowest_byte);
                unbuilt.push((child, start..start + same.len()));
                start += same.len();
            }
        }
        Trie { nodes, names }
    }

    /// The name's place among those that were given.
    #[inline(always)]
    pub fn longest_in(&self, key: &[u8]) -> Option<usize> {
        let mut node = &self.nodes[0];
        while let Some(byte) = key.get(node.depth as usize)
            && let child = byte.wrapping_sub(node.lowest_byte)
            && u16::from(child) < node.child_count
        {
            node = &self.nodes[node.first_child as usize + usize::from(child)];
        }
        let mut place = node.name as usize;
        loop {
            let name = self.names.get(place)?;
            if name.starts(key) {
                return Some(place);
            }
            place = name.parent as usize;
        }
    }
}

#[test]
fn the_longest_name_is_that_of_a_plain_search() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name_count in (0..40).chain([300]) {
        let mut text = || {
            let byte = |rng: &mut fastrand::Rng| [0, b'b', u8::MAX, b'a'][rng.usize(..20).min(3)];
            Vec::from_iter((0..rng.usize(..14)).map(|_| byte(&mut rng)))
        };
        let names = std::collections::BTreeSet::from_iter((0..name_count).map(|_| text()));
        let trie = Trie::new(names.iter().map(Vec::as_slice));
        for key in (0..200).map(|_| text()) {
            let starting = names.iter().enumerate().filter(|(_, name)| key.starts_with(name));
            let longest = starting.max_by_key(|(_, name)| name.len()).map(|(place, _)| place);
            assert_eq!(trie.longest_in(&key), longest, "{key:?} in {names:?}");
        }
    }
}
