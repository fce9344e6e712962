//! A rope behaves like a vector of bytes, and a queue like a list of messages.

use std::collections::VecDeque;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{Queue, Rope};
use crate::Message;
use crate::queue::samples::{load_of, message, numbered_bytes, seeded};
use crate::report::load::Load;
use crate::tuning::{CHUNK, SLICE_FROM};

/// What is done to one of two containers. Sizes are chosen among what is there.
#[derive(Clone, Debug)]
enum Step<T> {
    Push(T),
    Take(Index),
    Skip(Index),
    MoveToOther(Index),
    AppendOther,
    ShareOther,
    Trim,
}

fn steps<T: Clone + std::fmt::Debug + 'static>(
    item: impl Strategy<Value = T> + 'static,
) -> impl Strategy<Value = Vec<(bool, Step<T>)>> {
    let step = prop_oneof![
        8 => item.prop_map(Step::Push),
        3 => any::<Index>().prop_map(Step::Take),
        1 => any::<Index>().prop_map(Step::Skip),
        2 => any::<Index>().prop_map(Step::MoveToOther),
        1 => select(vec![Step::AppendOther, Step::ShareOther, Step::Trim]),
    ];
    vec((any::<bool>(), step), 0..40)
}

fn choose<T>([a, b]: &mut [T; 2], is_first: bool) -> (&mut T, &mut T) {
    if is_first { (a, b) } else { (b, a) }
}

fn piece() -> impl Strategy<Value = (usize, bool)> {
    let sizes = [0, 1, 100, 256, 257, 1024, SLICE_FROM - 1, SLICE_FROM, CHUNK / 2, CHUNK + 1];
    (select(sizes.to_vec()), any::<bool>())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_rope_keeps_its_bytes_in_order(steps in steps(piece())) {
        let mut pairs: [(Rope, Vec<u8>); 2] = Default::default();
        for (serial, (is_first, step)) in steps.into_iter().enumerate() {
            let ((rope, model), (other, other_model)) = choose(&mut pairs, is_first);
            match step {
                Step::Push((size, is_shared)) => {
                    let bytes = numbered_bytes(serial, size);
                    model.extend_from_slice(&bytes);
                    if is_shared { rope.push_shared(bytes) } else { rope.push_copy(&bytes) }
                    let last_piece = rope.pieces().last().unwrap_or_default();
                    prop_assert!(last_piece.len() >= size, "what is pushed stays contiguous");
                }
                Step::Take(index) => {
                    let size = index.index(rope.front().len() + 1);
                    prop_assert!(rope.take(size) == model.drain(..size).as_slice());
                }
                Step::Skip(index) => rope.skip(model.drain(..index.index(model.len() + 1)).len(), &mut Vec::new()),
                Step::MoveToOther(index) => {
                    let size = index.index(model.len() + 1);
                    rope.move_to(other, size);
                    other_model.extend_from_slice(model.drain(..size).as_slice());
                }
                Step::AppendOther => {
                    rope.append(other);
                    model.append(other_model);
                }
                Step::ShareOther => {
                    rope.append_shared(other);
                    model.extend_from_slice(other_model);
                }
                Step::Trim => rope.trim(),
            }
            for (rope, model) in &pairs {
                prop_assert!(Vec::from_iter(rope.pieces()).concat() == *model);
                prop_assert_eq!(rope.front().is_empty(), model.is_empty());
            }
        }
    }

    #[test]
    fn a_queue_keeps_its_messages_whole_and_counts_them(steps in steps(message())) {
        let mut pairs: [(Queue, VecDeque<Message>); 2] = Default::default();
        for (is_first, step) in steps {
            let ((queue, model), (other, other_model)) = choose(&mut pairs, is_first);
            match step {
                Step::Push(message) => {
                    prop_assert_eq!(queue.push(&message), load_of([&message]));
                    model.push_back(message);
                }
                Step::Take(_) => {
                    let popped = queue.pop_content().map(Message::with_content);
                    prop_assert_eq!(popped, model.pop_front());
                }
                Step::Skip(index) => {
                    let load = queue.measure_first(index.index(model.len() + 1));
                    queue.skip(load.wire, load, &mut Vec::new());
                    model.drain(..index.index(model.len() + 1));
                }
                Step::MoveToOther(index) => {
                    let room = index.index(queue.load().wire + 1);
                    let load = queue.measure(|load| load.wire <= room);
                    let with_next = load_of(model.iter().take(load.messages + 1));
                    prop_assert!(load.wire <= room && (with_next == load || with_next.wire > room));
                    queue.move_to(other, load);
                    other_model.extend(model.drain(..load.messages));
                }
                Step::AppendOther => {
                    queue.append(other);
                    model.append(other_model);
                }
                Step::ShareOther => {
                    queue.append_shared(other);
                    model.extend(other_model.iter().cloned());
                }
                Step::Trim => queue.trim(),
            }
            for (queue, model) in &pairs {
                prop_assert_eq!(queue.load(), load_of(model));
                let frames = model.iter().flat_map(Message::frames);
                prop_assert!(queue.frames().map(|frame| frame.body).eq(frames));
                prop_assert!(queue.first_frame() == model.front().map_or(&[][..], |it| &it[0]));
            }
        }
        for (mut queue, model) in pairs {
            prop_assert!(std::iter::from_fn(|| queue.pop()).eq(model));
            prop_assert_eq!(queue.load(), Load::default());
        }
    }
}
