//! A counted B-tree of entries, which finds a rank or the entry at a rank in logarithmic time.
//!
//! Nodes are shared copy-on-write, so a clone costs one reference and a later write copies one path.
//! All leaves lie at one depth, and only the root can be empty. A node that runs low joins a
//! neighbour when both fit in one, and is otherwise left alone: that neighbour is then full enough
//! for the two of them, and draining the set from one end moves nothing.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::Entry;
use super::boundary::{self, Boundary, MemberTest};
use super::leaf::{LEAF_CAPACITY, Leaf};
use crate::cow_box::CowBox;
use crate::heap::{DataScope, Mover, shared_bytes, vec_bytes};

const BRANCH_CAPACITY: usize = 32;

#[derive(Clone)]
pub(super) struct Tree {
    root: Child,
}

impl Default for Tree {
    fn default() -> Self {
        Tree { root: Child::leaf(Floor::default(), Leaf::default()) }
    }
}

#[derive(Clone)]
enum Node {
    Leaf(CowBox<Leaf>),
    Branch(CowBox<Vec<Child>>),
}

/// A node, with what its parent needs to know without visiting it.
#[derive(Clone)]
struct Child {
    /// Means nothing in a first child, which takes everything below its sibling.
    floor: Floor,
    /// The number of entries beneath.
    len: usize,
    /// The memory of the node and of all beneath it, without its own floor.
    bytes: usize,
    node: Node,
}

/// A key above all entries of the previous child, and at or below all entries of its own.
#[derive(Clone, Default)]
struct Floor {
    score: f64,
    member: Option<Arc<[u8]>>,
}

impl Floor {
    /// The shortest key that parts two neighbours. Where their scores differ it needs no member.
    fn between((lower, lower_score): Entry, (upper, score): Entry) -> Floor {
        let member = (lower_score == score).then(|| {
            let shared = lower.iter().zip(upper).take_while(|(left, right)| left == right).count();
            upper[..=shared].into()
        });
        Floor { score, member }
    }

    fn heap_bytes(&self) -> usize {
        self.member.as_ref().map_or(0, |member| shared_bytes(member.len()))
    }

    #[inline]
    fn as_entry(&self) -> Entry<'_> {
        (self.member.as_deref().unwrap_or_default(), self.score)
    }
}

/// What a range removal has cut out and not yet dropped.
#[derive(Default)]
pub(super) struct Cuttings {
    subtrees: Vec<Child>,
    long_members: Vec<Arc<[u8]>>,
}

impl Cuttings {
    pub fn is_empty(&self) -> bool {
        self.subtrees.is_empty() && self.long_members.is_empty()
    }
}

impl Tree {
    /// The entries must come in order.
    pub fn of<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Tree {
        let _data = DataScope::enter();
        let (mut entries, mut level, mut previous) = (entries.peekable(), Vec::new(), None);
        while let Some(&first) = entries.peek() {
            let floor = previous.map(|last| Floor::between(last, first)).unwrap_or_default();
            let mut leaf = Leaf::default();
            for entry in entries.by_ref().take(LEAF_CAPACITY) {
                leaf.insert(leaf.len(), entry);
                previous = Some(entry);
            }
            level.push(Child::leaf(floor, leaf));
        }
        while level.len() > 1 {
            let branches = level.chunks(BRANCH_CAPACITY);
            level = branches.map(|children| Child::branch(children.to_vec())).collect();
        }
        level.pop().map(|root| Tree { root }).unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.root.len
    }

    /// The number of entries before `boundary`.
    #[inline]
    pub fn rank_of(&self, boundary: Boundary<impl MemberTest>) -> usize {
        let (leaf, first_rank) = self.leaf_with(boundary);
        first_rank + leaf.rank_of(boundary)
    }

    /// The tree must hold the entry.
    #[inline]
    pub fn rank_of_entry(&self, entry: Entry) -> usize {
        let (leaf, first_rank) = self.leaf_with(boundary::after(entry));
        first_rank + leaf.index_of(entry)
    }

    pub fn contains(&self, entry: Entry) -> bool {
        let (leaf, _) = self.leaf_with(boundary::after(entry));
        let index = leaf.rank_of(boundary::before(entry));
        index < leaf.len() && leaf.get(index) == entry
    }

    /// The leaf that `boundary` lies in, and the rank of its first entry.
    #[inline(always)]
    fn leaf_with(&self, boundary: Boundary<impl MemberTest>) -> (&Leaf, usize) {
        let (mut node, mut rank) = (&self.root.node, 0);
        loop {
            match node {
                Node::Leaf(leaf) => return (leaf, rank),
                Node::Branch(children) => {
                    let index = route(children, boundary);
                    rank += total_len(&children[..index]);
                    node = &children[index].node;
                }
            }
        }
    }

    /// The tree must not hold the member.
    pub fn insert(&mut self, entry: Entry) {
        let _data = DataScope::enter();
        if let Some(upper) = self.root.insert(entry, true) {
            let children = vec![mem::take(self).root, upper];
            self.root = Child::branch(children);
        }
    }

    /// The tree must hold the entry.
    pub fn remove(&mut self, entry: Entry) {
        let _data = DataScope::enter();
        self.root.remove(entry);
        self.lower_root();
    }

    /// Takes logarithmic time however many entries go. `ranks` must leave some of them.
    pub fn remove_range(&mut self, ranks: Range<usize>) -> Cuttings {
        let _data = DataScope::enter();
        let mut cuttings = Cuttings::default();
        self.root.remove_range(ranks, &mut cuttings);
        self.lower_root();
        cuttings
    }

    /// Moves the entries at `ranks` to a tree of their own, in logarithmic time. `ranks` must take
    /// some entries and leave some.
    pub fn split_off(&mut self, ranks: Range<usize>) -> Tree {
        let mut taken = self.clone();
        for others in [ranks.end..self.len(), 0..ranks.start] {
            if !others.is_empty() {
                taken.remove_range(others);
            }
        }
        self.remove_range(ranks);
        taken
    }

    pub fn range(&self, ranks: Range<usize>) -> TreeIter<'_> {
        TreeIter { tree: self, ranks, current: None }
    }

    pub fn heap_bytes(&self) -> usize {
        self.root.bytes + self.root.floor.heap_bytes()
    }

    /// About one for each allocation, and one more for each 4 KiB.
    pub fn drop_cost(&self) -> usize {
        4 * self.len().div_ceil(LEAF_CAPACITY) + self.heap_bytes() / 4096
    }

    /// The cursor is a rank.
    pub fn compact(&mut self, mover: &mut Mover, cursor: u64) -> Option<u64> {
        let rank = self.root.compact(mover, cursor as usize);
        (rank < self.len()).then_some(rank as u64)
    }

    /// The leaf that holds `rank`, and the rank of its first entry.
    fn leaf_at(&self, rank: usize) -> (&Leaf, usize) {
        let (mut node, mut offset) = (&self.root.node, rank);
        loop {
            match node {
                Node::Leaf(leaf) => return (leaf, rank - offset),
                Node::Branch(children) => {
                    let index;
                    (index, offset) = locate(children, offset);
                    node = &children[index].node;
                }
            }
        }
    }

    fn lower_root(&mut self) {
        while let Node::Branch(children) = &self.root.node
            && let [only] = children.as_slice()
        {
            self.root = only.clone();
        }
    }
}

impl Child {
    fn leaf(floor: Floor, leaf: Leaf) -> Child {
        Child {
            floor,
            len: leaf.len(),
            bytes: leaf_bytes(&leaf),
            node: Node::Leaf(CowBox::new(leaf)),
        }
    }

    fn branch(mut children: Vec<Child>) -> Child {
        let (floor, len) = (mem::take(&mut children[0].floor), total_len(&children));
        Child {
            floor,
            len,
            bytes: branch_bytes(&children),
            node: Node::Branch(CowBox::new(children)),
        }
    }

    /// Returns a new sibling if this node had to split. `is_last` says that no node of its height
    /// follows it.
    fn insert(&mut self, entry: Entry, is_last: bool) -> Option<Child> {
        self.len += 1;
        let upper = match &mut self.node {
            Node::Leaf(leaf) => insert_in_leaf(leaf, entry, is_last),
            Node::Branch(children) => {
                let index = route(children, boundary::after(entry));
                let is_last = is_last && index + 1 == children.len();
                let (children, sibling) = edit_child(children, index, &mut self.bytes, |child| {
                    child.insert(entry, is_last)
                });
                insert_in_branch(children, index + 1, sibling?)
            }
        };
        self.len -= upper.as_ref().map_or(0, |upper| upper.len);
        self.recount();
        upper
    }

    fn remove(&mut self, entry: Entry) {
        self.len -= 1;
        match &mut self.node {
            Node::Leaf(leaf) => {
                let index = leaf.index_of(entry);
                leaf.remove(index..index + 1, drop);
            }
            Node::Branch(children) => {
                let index = route(children, boundary::after(entry));
                return shrink_child(children, index, &mut self.bytes, |child| child.remove(entry));
            }
        }
        self.recount();
    }

    fn remove_range(&mut self, ranks: Range<usize>, cuttings: &mut Cuttings) {
        self.len -= ranks.len();
        match &mut self.node {
            Node::Branch(children) => {
                let (index, offset) = locate(children, ranks.start);
                let within = offset..offset + ranks.len();
                if within.end <= children[index].len && within.len() < children[index].len {
                    let remove = |child: &mut Child| child.remove_range(within, cuttings);
                    return shrink_child(children, index, &mut self.bytes, remove);
                }
                remove_from_branch(children, ranks, cuttings);
            }
            Node::Leaf(leaf) => {
                leaf.remove(ranks, |member| cuttings.long_members.push(member));
            }
        }
        self.recount();
    }

    /// Follows a change to a leaf, or to the number of a branch's children.
    fn recount(&mut self) {
        self.bytes = match &self.node {
            Node::Leaf(leaf) => leaf_bytes(leaf),
            Node::Branch(children) => branch_bytes(children),
        };
    }

    /// Goes through the leaves from the one that holds `rank`, and returns the rank after the last.
    fn compact(&mut self, mover: &mut Mover, rank: usize) -> usize {
        if let Some(member) = &mut self.floor.member {
            mover.shared_bytes(member);
        }
        match &mut self.node {
            Node::Leaf(leaf) => {
                leaf.relocate(mover).into_iter().for_each(|leaf| leaf.compact(mover))
            }
            Node::Branch(children) => {
                let Some(children) = children.relocate(mover) else { return self.len };
                mover.vec(children);
                let mut start = 0;
                for child in children {
                    if rank < start + child.len {
                        let done = child.compact(mover, rank.saturating_sub(start));
                        if mover.is_spent() {
                            return start + done;
                        }
                    }
                    start += child.len;
                }
            }
        }
        self.len
    }

    /// How many entries or children the node itself holds, and how many it could.
    fn fill(&self) -> (usize, usize) {
        match &self.node {
            Node::Leaf(_) => (self.len, LEAF_CAPACITY),
            Node::Branch(children) => (children.len(), BRANCH_CAPACITY),
        }
    }

    /// Takes over the content of the next sibling.
    fn absorb(&mut self, next: Child) {
        self.len += next.len;
        match (&mut self.node, next.node) {
            (Node::Leaf(leaf), Node::Leaf(next_leaf)) => {
                leaf.extend_from(&next_leaf, 0..next.len);
            }
            (Node::Branch(children), Node::Branch(mut adopted)) => {
                adopted[0].floor = next.floor;
                children.append(&mut adopted);
            }
            _ => unreachable!("siblings have the same height"),
        }
        self.recount();
    }
}

fn leaf_bytes(leaf: &Leaf) -> usize {
    CowBox::<Leaf>::block_bytes() + leaf.heap_bytes()
}

fn branch_bytes(children: &Vec<Child>) -> usize {
    let beneath: usize = children.iter().map(|child| child.bytes + child.floor.heap_bytes()).sum();
    CowBox::<Vec<Child>>::block_bytes() + vec_bytes(children) + beneath
}

/// Changes one child of a branch, and has the branch's `bytes` follow.
#[inline]
fn edit_child<'a, T>(
    children: &'a mut CowBox<Vec<Child>>,
    index: usize,
    bytes: &mut usize,
    change: impl FnOnce(&mut Child) -> T,
) -> (&'a mut Vec<Child>, T) {
    *bytes -= vec_bytes(children) + children[index].bytes;
    let children = &mut **children;
    let result = change(&mut children[index]);
    *bytes += vec_bytes(children) + children[index].bytes;
    (children, result)
}

/// Like [`edit_child`], for a change that removes entries.
#[inline]
fn shrink_child(
    children: &mut CowBox<Vec<Child>>,
    index: usize,
    bytes: &mut usize,
    remove: impl FnOnce(&mut Child),
) {
    let child_count = children.len();
    let (children, ()) = edit_child(children, index, bytes, remove);
    mend(children, index);
    if children.len() != child_count {
        *bytes = branch_bytes(children);
    }
}

fn remove_from_branch(children: &mut Vec<Child>, ranks: Range<usize>, cuttings: &mut Cuttings) {
    let (first, mut offset) = locate(children, ranks.start);
    let (mut index, mut remaining) = (first, ranks.len());
    while remaining > 0 {
        let count = remaining.min(children[index].len - offset);
        if count == children[index].len {
            cuttings.subtrees.push(children.remove(index));
        } else {
            children[index].remove_range(offset..offset + count, cuttings);
            index += 1;
        }
        (offset, remaining) = (0, remaining - count);
    }
    (first..index).rev().for_each(|trimmed| mend(children, trimmed));
}

fn insert_in_leaf(leaf: &mut Leaf, entry: Entry, is_last: bool) -> Option<Child> {
    let index = leaf.rank_of(boundary::before(entry));
    if leaf.len() < LEAF_CAPACITY {
        leaf.insert(index, entry);
        return None;
    }
    // Entries that arrive in order, as from a snapshot, would otherwise leave every leaf half empty.
    let is_appended = is_last && index == LEAF_CAPACITY;
    let mut upper = if is_appended { Leaf::default() } else { leaf.split() };
    match index.checked_sub(leaf.len()) {
        Some(index) => upper.insert(index, entry),
        None => leaf.insert(index, entry),
    }
    let floor = Floor::between(leaf.get(leaf.len() - 1), upper.get(0));
    Some(Child::leaf(floor, upper))
}

fn insert_in_branch(children: &mut Vec<Child>, index: usize, child: Child) -> Option<Child> {
    children.reserve_exact(1);
    children.insert(index, child);
    if children.len() <= BRANCH_CAPACITY {
        return None;
    }
    let upper = children.split_off(children.len() / 2);
    children.shrink_to_fit();
    Some(Child::branch(upper))
}

/// Looks after a child that has lost entries. A join leaves a quarter of the node free, so that
/// adding and removing one member in turn cannot split and join it each time.
fn mend(children: &mut Vec<Child>, index: usize) {
    let (used, capacity) = children[index].fill();
    if used == 0 {
        children.remove(index);
    } else if used <= capacity / 4 {
        let fits = |sibling: &Child| used + sibling.fill().0 <= capacity * 3 / 4;
        let upper = match index.checked_sub(1) {
            Some(previous) if fits(&children[previous]) => index,
            _ if children.get(index + 1).is_some_and(fits) => index + 1,
            _ => return,
        };
        let absorbed = children.remove(upper);
        children[upper - 1].absorb(absorbed);
    }
}

/// The last child whose floor lies before `boundary`, or else the first.
#[inline(always)]
fn route(children: &[Child], boundary: Boundary<impl MemberTest>) -> usize {
    const GROUP_LEN: usize = BRANCH_CAPACITY.isqrt() + 1;
    let last = children.len() - 1;
    let is_before = |child: &Child| boundary.is_after(child.floor.as_entry());
    // Two steps whose loads overlap take less time than the five of a binary search.
    let lower_count = boundary.score.map_or(0, |score| {
        let is_lower = |index: &usize| children[(*index).min(last)].floor.score < score;
        let group =
            (1..GROUP_LEN).map(|group| group * GROUP_LEN).filter(is_lower).count() * GROUP_LEN;
        (group + (1..GROUP_LEN).map(|step| group + step).filter(is_lower).count()).min(last)
    });
    match &children[1 + lower_count..] {
        [next, rest @ ..] if is_before(next) => lower_count + 1 + rest.partition_point(is_before),
        _ => lower_count,
    }
}

/// The child that holds `rank`, and the rank within it.
#[inline]
fn locate(children: &[Child], mut rank: usize) -> (usize, usize) {
    let mut index = 0;
    while rank >= children[index].len {
        rank -= children[index].len;
        index += 1;
    }
    (index, rank)
}

fn total_len(children: &[Child]) -> usize {
    children.iter().map(|child| child.len).sum()
}

/// The entries at some ranks. It finds each leaf from the root, a few steps for dozens of entries,
/// since shared leaves cannot link to their neighbours.
#[derive(Clone)]
pub(super) struct TreeIter<'a> {
    tree: &'a Tree,
    ranks: Range<usize>,
    /// The leaf last visited, and the rank of its first entry.
    current: Option<(&'a Leaf, usize)>,
}

impl<'a> TreeIter<'a> {
    #[inline(always)]
    fn entry_at(&mut self, rank: usize) -> Entry<'a> {
        let (leaf, first_rank) = match self.current {
            Some((leaf, first)) if (first..first + leaf.len()).contains(&rank) => (leaf, first),
            _ => *self.current.insert(self.tree.leaf_at(rank)),
        };
        leaf.get(rank - first_rank)
    }
}

impl<'a> Iterator for TreeIter<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        self.ranks.next().map(|rank| self.entry_at(rank))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ranks.size_hint()
    }
}

impl DoubleEndedIterator for TreeIter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.ranks.next_back().map(|rank| self.entry_at(rank))
    }
}
