//! A `Message` is a `Vec` of frames, however it holds them.

use proptest::collection::vec;
use proptest::prelude::*;
use zestmq::{Bytes, Context, Message, Options, Pair, Subscription};

#[derive(Clone, Debug)]
enum Step {
    PushBorrowed(Vec<u8>),
    PushOwned(Vec<u8>),
    PushFront(Vec<u8>),
    Extend(Vec<Vec<u8>>),
    PopFront,
    /// Replaces it with what a socket receives when it is sent.
    Travel,
}

/// Mostly small enough that a few are packed together, and around each size that is held differently.
fn frame() -> impl Strategy<Value = Vec<u8>> {
    let size = prop_oneof![
        4 => 0..3usize,
        4 => 0..45usize,
        2 => 85..99usize,
        1 => 254..258usize,
        1 => prop::sample::select(&[384, 385, 1024, 1025, 2048, 2049, 4095, 4096, 8191, 8192][..]),
    ];
    (size, any::<u8>()).prop_map(|(size, start)| (0..size).map(|at| start ^ at as u8).collect())
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        2 => frame().prop_map(Step::PushBorrowed),
        2 => frame().prop_map(Step::PushOwned),
        2 => frame().prop_map(Step::PushFront),
        1 => vec(frame(), 0..6).prop_map(Step::Extend),
        6 => Just(Step::PopFront),
        3 => Just(Step::Travel),
    ]
}

fn assert_same(message: &Message, model: &[Vec<u8>]) {
    assert_eq!((message.len(), message.is_empty()), (model.len(), model.is_empty()));
    assert_eq!(message.byte_len(), model.concat().len());
    let mut frames = message.frames();
    for index in 0..=model.len() {
        let expected = model.get(index).map(Vec::as_slice);
        assert_eq!((frames.len(), frames.next()), (model.len() - index, expected));
        assert_eq!(message.get(index), expected);
        assert_eq!(message.get_bytes(index).as_deref(), expected);
        assert!(expected.is_none_or(|frame| &message[index] == frame));
        assert!(
            expected.is_none_or(|it| it.len() < 95 || message[index].as_ptr().addr().is_multiple_of(16))
        );
    }
    assert_eq!(message.clone().into_frames(), model);
    assert_eq!(*message, Message::from_iter(model));
}

async fn follow(steps: Vec<Step>) {
    let options = Options::default().context(Context::new());
    let (near, far) = (Pair::with_options(options.clone()), Pair::with_options(options));
    far.connect(near.bind("inproc://pair").await.unwrap()).unwrap();
    let (mut message, mut model) = (Message::new(), Vec::new());
    for step in steps {
        let (earlier, earlier_model) = (message.clone(), model.clone());
        match step {
            Step::PushBorrowed(frame) => {
                message.push(&frame[..]);
                model.push(frame);
            }
            Step::PushOwned(frame) => {
                message.push(Bytes::from(frame.clone()));
                model.push(frame);
            }
            Step::PushFront(frame) => {
                message.push_front(frame.clone());
                model.insert(0, frame);
            }
            Step::Extend(frames) => {
                message.extend(&frames);
                model.extend(frames);
            }
            Step::PopFront => {
                let first = (!model.is_empty()).then(|| model.remove(0));
                assert_eq!(message.pop_front().map(Vec::from), first);
            }
            Step::Travel if model.is_empty() => assert!(near.try_send(message.clone()).is_err()),
            Step::Travel => {
                near.try_send(message).unwrap();
                message = far.try_recv().unwrap();
            }
        }
        assert_same(&message, &model);
        assert_same(&earlier, &earlier_model);
        assert_eq!(message == earlier, model == earlier_model);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn it_agrees_with_a_vec_of_frames(steps in vec(step(), 0..30)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(follow(steps));
    }

    #[test]
    fn every_conversion_gives_the_same_frames(first in frame(), second in frame()) {
        let model = [first.clone(), second.clone()];
        assert_same(&Message::from(&first[..]), &model[..1]);
        assert_same(&Message::from(first.clone()), &model[..1]);
        assert_same(&Message::from(model.clone()), &model);
        assert_same(&Message::from(model.to_vec()), &model);
        assert_same(&Message::from((&first, Bytes::from(second))), &model);
    }

    #[test]
    fn equality_sees_where_frames_end(bytes in frame(), cuts in any::<[prop::sample::Index; 2]>()) {
        let cuts = cuts.map(|cut| cut.index(bytes.len() + 1));
        let [one, other] = cuts.map(|cut| Message::from(bytes.split_at(cut)));
        prop_assert_eq!(one == other, cuts[0] == cuts[1]);
    }

    #[test]
    fn a_subscription_survives_as_a_message(topic in frame()) {
        for subscription in [Subscription::Subscribe(&topic), Subscription::Cancel(&topic)] {
            let message = subscription.into();
            prop_assert_eq!(Subscription::parse(&message), Some(subscription));
        }
    }
}
