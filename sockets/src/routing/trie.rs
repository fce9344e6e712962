//! A radix trie of topics. Nothing here recurses, since peers choose the depth.

use std::cmp::Reverse;
use std::ops::ControlFlow;
use std::{fmt, iter, mem};

use smallvec::SmallVec;

use super::initials::Initials;

/// Longer topics become chains of nodes, so that splitting or merging a node never costs more
/// than this, however long the topics of other peers are.
const LONGEST_LABEL: usize = 256;

/// Maps byte strings to values, and finds those that are prefixes of a given string.
pub struct Trie<V> {
    root: Node<V>,
    len: usize,
}

/// Most nodes are leaves, and a large trie is as fast as its leaves are small.
struct Node<V> {
    label: SmallVec<[u8; 16]>,
    fork: Option<Box<Fork<V>>>,
    value: Option<V>,
}

struct Fork<V> {
    /// The first byte of each child's label.
    initials: Initials,
    /// Never empty.
    children: Vec<Node<V>>,
}

impl<V> Node<V> {
    fn new(label: &[u8]) -> Self {
        Self { label: label.into(), fork: None, value: None }
    }

    fn children(&self) -> &[Self] {
        self.fork.as_ref().map_or(&[], |fork| &fork.children)
    }

    fn children_mut(&mut self) -> &mut [Self] {
        self.fork.as_mut().map_or(&mut [], |fork| &mut fork.children)
    }

    fn take_children(&mut self) -> Vec<Self> {
        self.fork.take().map(|fork| fork.children).unwrap_or_default()
    }

    /// The child whose label begins as `key` does.
    #[inline(always)]
    fn candidate(&self, key: &[u8]) -> Option<(usize, &Self)> {
        let fork = self.fork.as_ref()?;
        let index = fork.initials.find(*key.first()?)?;
        Some((index, fork.children.get(index)?))
    }

    /// What follows the label in `key`, given that their first bytes match.
    #[inline(always)]
    fn strip_label<'k>(&self, key: &'k [u8]) -> Option<&'k [u8]> {
        if self.label.len() == 1 {
            return key.get(1..);
        }
        let (start, rest) = key.split_at_checked(self.label.len())?;
        // Most labels are too short to be worth a call.
        iter::zip(&self.label, start).all(|(a, b)| a == b).then_some(rest)
    }

    /// The child whose whole label begins `key`, and the rest of `key`.
    fn step<'k>(&self, key: &'k [u8]) -> Option<(usize, &'k [u8])> {
        let (index, child) = self.candidate(key)?;
        Some((index, child.strip_label(key)?))
    }

    fn adopt(&mut self, child: Self) -> usize {
        let empty = || Box::new(Fork { initials: Initials::default(), children: Vec::new() });
        let Fork { initials, children } = &mut **self.fork.get_or_insert_with(empty);
        initials.set(children.len(), child.label[0]);
        children.reserve_exact(1);
        children.push(child);
        children.len() - 1
    }

    fn disown(&mut self, index: usize) -> Option<Self> {
        let Fork { initials, children } = &mut **self.fork.as_mut()?;
        let child = children.swap_remove(index);
        children.shrink_to(2 * children.len());
        match children.get(index) {
            Some(moved) => initials.set(index, moved.label[0]),
            None if children.is_empty() => self.fork = None,
            None => {}
        }
        Some(child)
    }

    fn split(&mut self, at: usize) {
        let mut lower = mem::replace(self, Self::new(&self.label[..at]));
        lower.label.drain(..at);
        self.adopt(lower);
    }

    fn merge_with_only_child(&mut self) {
        if let ([child], None) = (self.children(), &self.value)
            && !self.label.is_empty()
            && self.label.len() + child.label.len() <= LONGEST_LABEL
            && let Some(mut child) = self.disown(0)
        {
            child.label.insert_from_slice(0, &self.label);
            *self = child;
        }
    }
}

fn dismantle<V>(mut pending: Vec<Node<V>>) {
    while let Some(mut node) = pending.pop() {
        pending.append(&mut node.take_children());
    }
}

impl<V> Trie<V> {
    /// How many keys it holds.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no key.
    #[cfg(feature = "raw")]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether it holds the key that is a prefix of everything.
    #[inline(always)]
    pub fn has_empty_key(&self) -> bool {
        self.root.value.is_some()
    }

    /// The value of exactly `key`.
    pub fn get_mut(&mut self, mut key: &[u8]) -> Option<&mut V> {
        let mut node = &mut self.root;
        while !key.is_empty() {
            let (index, rest) = node.step(key)?;
            (node, key) = (&mut node.children_mut()[index], rest);
        }
        node.value.as_mut()
    }

    /// The value of `key`, which is added if it is missing.
    pub fn get_or_default(&mut self, mut key: &[u8]) -> &mut V
    where
        V: Default,
    {
        let mut node = &mut self.root;
        while !key.is_empty() {
            let index = (node.candidate(key).map(|(index, _)| index))
                .unwrap_or_else(|| node.adopt(Node::new(&key[..key.len().min(LONGEST_LABEL)])));
            node = &mut node.children_mut()[index];
            let common = iter::zip(&node.label, key).take_while(|(a, b)| a == b).count();
            if common < node.label.len() {
                node.split(common);
            }
            key = &key[common..];
        }
        self.len += usize::from(node.value.is_none());
        node.value.get_or_insert_default()
    }

    /// Removes `key`, and the nodes that only it needed.
    pub fn remove(&mut self, key: &[u8]) -> Option<V> {
        // The rest of the key at the last node on the way that other keys need too.
        let mut needed = key;
        let (mut node, mut rest) = (&mut self.root, key);
        while !rest.is_empty() {
            if node.value.is_some() || node.children().len() > 1 {
                needed = rest;
            }
            let (index, after) = node.step(rest)?;
            (node, rest) = (&mut node.children_mut()[index], after);
        }
        let value = node.value.take()?;
        self.len -= 1;
        if node.fork.is_none() {
            self.prune(key, needed.len());
        } else {
            node.merge_with_only_child();
        }
        Some(value)
    }

    /// Cuts off the branch that spells the last `length` bytes of `key`.
    fn prune(&mut self, mut key: &[u8], length: usize) {
        let mut node = &mut self.root;
        while let Some((index, rest)) = node.step(key) {
            if key.len() == length {
                dismantle(node.disown(index).into_iter().collect());
                return node.merge_with_only_child();
            }
            (node, key) = (&mut node.children_mut()[index], rest);
        }
    }

    /// The keys that `text` starts with, shortest first, and their values.
    #[inline(always)]
    pub fn prefixes_of<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (&'a [u8], &'a V)> {
        let (mut node, mut rest, mut is_visited) = (&self.root, text, false);
        iter::from_fn(
            #[inline(always)]
            move || loop {
                if mem::replace(&mut is_visited, true) {
                    (_, node) = node.candidate(rest)?;
                    rest = node.strip_label(rest)?;
                }
                if let Some(value) = &node.value {
                    return Some((&text[..text.len().saturating_sub(rest.len())], value));
                }
            },
        )
    }

    /// Visits the keys from `start` on, in order, until `visit` breaks.
    pub fn for_each_from<B>(
        &self,
        start: &[u8],
        mut visit: impl FnMut(&[u8], &V) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        // Each node has its depth, and what is left of `start` if its parent's key begins that.
        let (mut key, mut pending) = (Vec::new(), vec![(&self.root, 0, start)]);
        while let Some((node, depth, start)) = pending.pop() {
            let rest = match start.strip_prefix(&node.label[..]) {
                Some(rest) => rest,
                None if node.label[..] < *start => continue,
                None => &[],
            };
            key.truncate(depth);
            key.extend_from_slice(&node.label);
            if let Some(value) = node.value.as_ref().filter(|_| rest.is_empty()) {
                visit(&key, value)?;
            }
            let first = pending.len();
            pending.extend(node.children().iter().map(|child| (child, key.len(), rest)));
            pending[first..].sort_unstable_by_key(|(child, ..)| Reverse(child.label[0]));
        }
        ControlFlow::Continue(())
    }
}

impl<V> Default for Trie<V> {
    fn default() -> Self {
        Self { root: Node::new(&[]), len: 0 }
    }
}

impl<V> Drop for Trie<V> {
    fn drop(&mut self) {
        dismantle(self.root.take_children());
    }
}

impl<V> fmt::Debug for Trie<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trie").field("len", &self.len).finish_non_exhaustive()
    }
}
