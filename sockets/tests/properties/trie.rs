//! The trie finds what a linear scan finds.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use zestmq::raw::Trie;

/// Runs of few letters, so that keys share prefixes that end before, at and after a label's limit.
fn key() -> impl Strategy<Value = Vec<u8>> {
    let length = select(&[1, 1, 1, 2, 15, 16, 255, 256, 257, 600][..]);
    let run = (select(&[0, b'a', 255][..]), length).prop_map(|(byte, length)| vec![byte; length]);
    let branching = vec(any::<u8>(), 1..3);
    prop_oneof![4 => vec(run, 0..4).prop_map(|runs| runs.concat()), 1 => branching]
}

#[derive(Clone, Debug)]
enum Step {
    Add(Vec<u8>),
    /// Most of these are absent, and many are prefixes of present keys.
    Remove(Vec<u8>),
    RemovePresent(Index),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => key().prop_map(Step::Add),
        1 => key().prop_map(Step::Remove),
        2 => any::<Index>().prop_map(Step::RemovePresent),
    ]
}

fn entries_from<V: Copy>(trie: &Trie<V>, start: &[u8]) -> Vec<(Vec<u8>, V)> {
    let mut visited = Vec::new();
    let _ = trie.for_each_from::<()>(start, |key, value| {
        visited.push((key.to_vec(), *value));
        ControlFlow::Continue(())
    });
    visited
}

fn assert_same(trie: &mut Trie<usize>, model: &BTreeMap<Vec<u8>, usize>, probes: &[Vec<u8>]) {
    assert_eq!((trie.len(), trie.is_empty()), (model.len(), model.is_empty()));
    for start in probes.iter().take(6).chain(model.keys().last()).chain([&vec![]]) {
        let later = model.range(start.clone()..).map(|(key, value)| (key.clone(), *value));
        assert_eq!(entries_from(trie, start), Vec::from_iter(later));
    }

    for text in probes.iter().chain(model.keys()) {
        let scanned = model.iter().map(|(key, value)| (&key[..], value));
        let scanned = scanned.filter(|(key, _)| text.starts_with(key));
        assert_eq!(Vec::from_iter(trie.prefixes_of(text)), Vec::from_iter(scanned));
        assert_eq!(trie.get_mut(text).as_deref(), model.get(text));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn it_agrees_with_a_linear_scan(steps in vec(step(), 0..50), probes in vec(key(), 6)) {
        let (mut trie, mut model) = (Trie::default(), BTreeMap::new());
        for (serial, step) in (1..).zip(steps) {
            match step {
                Step::Add(key) => {
                    let replaced = std::mem::replace(trie.get_or_default(&key), serial);
                    assert_eq!(replaced, model.insert(key, serial).unwrap_or(0));
                }
                Step::Remove(key) => assert_eq!(trie.remove(&key), model.remove(&key)),
                Step::RemovePresent(_) if model.is_empty() => {}
                Step::RemovePresent(index) => {
                    let key = model.keys().nth(index.index(model.len())).unwrap().clone();
                    assert_eq!(trie.remove(&key), model.remove(&key));
                }
            }
            assert_same(&mut trie, &model, &probes);
        }
        while let Some((key, value)) = model.pop_first() {
            assert_eq!(trie.remove(&key), Some(value));
            assert_same(&mut trie, &model, &probes);
        }
    }
}

#[test]
fn depth_costs_no_stack() {
    let deep = || {
        let (long, mut trie) = (vec![b'a'; 2 << 20], Trie::<()>::default());
        let lengths = Vec::from_iter((1..=1000).chain([long.len() / 2, long.len()]));
        lengths.iter().for_each(|&length| *trie.get_or_default(&long[..length]) = ());
        assert_eq!(trie.prefixes_of(&long).count(), lengths.len());
        assert!(entries_from(&trie, &[]).iter().map(|(key, ())| key.len()).eq(lengths));
        assert_eq!(trie.remove(&long), Some(()));
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(deep).unwrap().join().unwrap();
}

#[test]
fn a_node_finds_each_of_256_children_as_others_go() {
    let (mut trie, mut model) = (Trie::default(), BTreeMap::new());
    let keys = Vec::from_iter((0..=255).map(|step: u8| vec![step.wrapping_mul(37), b'x']));
    for (serial, key) in (1..).zip(&keys) {
        *trie.get_or_default(key) = serial;
        model.insert(key.clone(), serial);
        assert_same(&mut trie, &model, &keys);
    }
    while let Some((key, value)) = model.pop_first() {
        assert_eq!(trie.remove(&key), Some(value));
        assert_same(&mut trie, &model, &keys);
    }
}
