//! Any operations on the subscription trie give the answers of a sorted map.
#![no_main]

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use zestmq::raw::Trie;

#[derive(Arbitrary, Debug)]
enum Operation {
    Add,
    Get,
    Remove,
    Match,
}

/// Runs of a few letters, so that keys share prefixes and some are very long.
#[derive(Arbitrary, Debug)]
struct Key(Vec<(u8, u8)>);

impl Key {
    fn bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|&(letter, run)| vec![letter % 20; run.into()]).collect()
    }
}

fuzz_target!(|steps: Vec<(Operation, Key)>| {
    let (mut trie, mut model) = (Trie::<usize>::default(), BTreeMap::<Vec<u8>, usize>::new());
    for (step, (operation, key)) in steps.into_iter().enumerate() {
        let key = key.bytes();
        match operation {
            Operation::Add => {
                *trie.get_or_default(&key) += step;
                *model.entry(key).or_default() += step;
            }
            Operation::Get => assert_eq!(trie.get_mut(&key), model.get_mut(&key)),
            Operation::Remove => assert_eq!(trie.remove(&key), model.remove(&key)),
            Operation::Match => {
                let matching = model.iter().filter(|(topic, _)| key.starts_with(topic));
                assert!(
                    trie.prefixes_of(&key).eq(matching.map(|(topic, value)| (&topic[..], value)))
                );
            }
        }
        assert_eq!(trie.len(), model.len());
    }
    let _ = trie.for_each_from::<()>(&[], |key, value| {
        assert_eq!(model.pop_first(), Some((key.to_vec(), *value)));
        ControlFlow::Continue(())
    });
    assert!(model.is_empty());
});
