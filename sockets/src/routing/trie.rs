//! A radix trie of topics. Nothing here recurses, since peers choose the depth.

use std::{fmt, iter, mem};

use smallvec::SmallVec;

/// Longer topics become chains of nodes, so that splitting or merging a node never costs more
/// than this, however long the topics of other peers are.
const LONGEST_LABEL: usize = 256;

/// Maps byte strings to values, and finds those that are prefixes of a given string.
pub struct Trie<V> {
    root: Node<V>,
    len: usize,
}

struct Node<V> {
    label: SmallVec<[u8; 16]>,
    /// The first byte of each child's label.
    initials: SmallVec<[u8; 16]>,
    children: Vec<Node<V>>,
    value: Option<V>,
}

impl<V> Node<V> {
    fn new(label: &[u8]) -> Self {
        Self { label: label.into(), initials: SmallVec::new(), children: Vec::new(), value: None }
    }

    #[inline(always)]
    fn position(&self, key: &[u8]) -> Option<usize> {
        let first = key.first()?;
        self.initials.iter().position(|initial| initial == first)
    }

    /// The child whose whole label begins `key`, and the rest of `key`.
    #[inline(always)]
    fn step<'k>(&self, key: &'k [u8]) -> Option<(usize, &'k [u8])> {
        let index = self.position(key)?;
        let label = &self.children[index].label;
        let (start, rest) = key.split_at_checked(label.len())?;
        // The initial is known to match, and most labels have too little else to be worth a call.
        iter::zip(&label[1..], &start[1..]).all(|(a, b)| a == b).then_some((index, rest))
    }

    fn adopt(&mut self, child: Self) -> usize {
        self.initials.push(child.label[0]);
        if self.children.is_empty() {
            self.children.reserve_exact(1);
        }
        self.children.push(child);
        self.children.len() - 1
    }

    fn split(&mut self, at: usize) {
        let mut lower = mem::replace(self, Self::new(&self.label[..at]));
        lower.label.drain(..at);
        self.adopt(lower);
    }

    fn merge_with_only_child(&mut self) {
        if let ([child], None) = (&self.children[..], &self.value)
            && !self.label.is_empty()
            && self.label.len() + child.label.len() <= LONGEST_LABEL
        {
            let mut child = self.children.swap_remove(0);
            child.label.insert_from_slice(0, &self.label);
            *self = child;
        }
    }

    fn dismantle(self) {
        let mut pending = vec![self];
        while let Some(mut node) = pending.pop() {
            pending.append(&mut node.children);
        }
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
            (node, key) = (&mut node.children[index], rest);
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
            let index = (node.position(key))
                .unwrap_or_else(|| node.adopt(Node::new(&key[..key.len().min(LONGEST_LABEL)])));
            node = &mut node.children[index];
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
        let mut fork = key;
        let (mut node, mut rest) = (&mut self.root, key);
        while !rest.is_empty() {
            if node.value.is_some() || node.children.len() > 1 {
                fork = rest;
            }
            let (index, after) = node.step(rest)?;
            (node, rest) = (&mut node.children[index], after);
        }
        let value = node.value.take()?;
        self.len -= 1;
        if node.children.is_empty() {
            self.prune(key, fork.len());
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
                node.initials.swap_remove(index);
                node.children.swap_remove(index).dismantle();
                node.children.shrink_to(2 * node.children.len());
                return node.merge_with_only_child();
            }
            (node, key) = (&mut node.children[index], rest);
        }
    }

    /// The values of the keys that `text` starts with, shortest first.
    #[inline(always)]
    pub fn prefixes_of<'a>(&'a self, mut text: &'a [u8]) -> impl Iterator<Item = &'a V> {
        let (mut node, mut is_visited) = (&self.root, false);
        iter::from_fn(
            #[inline(always)]
            move || loop {
                if mem::replace(&mut is_visited, true) {
                    let (index, rest) = node.step(text)?;
                    (node, text) = (&node.children[index], rest);
                }
                if let Some(value) = &node.value {
                    return Some(value);
                }
            },
        )
    }

    /// Visits every key, in no particular order.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], &V)) {
        let (mut key, mut pending) = (Vec::new(), vec![(&self.root, 0)]);
        while let Some((node, depth)) = pending.pop() {
            key.truncate(depth);
            key.extend_from_slice(&node.label);
            if let Some(value) = &node.value {
                visit(&key, value);
            }
            pending.extend(node.children.iter().rev().map(|child| (child, key.len())));
        }
    }
}

impl<V> Default for Trie<V> {
    fn default() -> Self {
        Self { root: Node::new(&[]), len: 0 }
    }
}

impl<V> Drop for Trie<V> {
    fn drop(&mut self) {
        self.root.children.drain(..).for_each(Node::dismantle);
    }
}

impl<V> fmt::Debug for Trie<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trie").field("len", &self.len).finish_non_exhaustive()
    }
}
