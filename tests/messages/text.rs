//! Frames as text and as JSON.

use zestmq::{FrameError, Message, json_frame};

#[test]
fn a_frame_that_is_not_text_or_not_there_is_named() {
    let message = Message::from(("größe", b"\xff"));
    assert_eq!(message.text(0).unwrap(), "größe");
    assert!(matches!(message.text(1), Err(FrameError::NotText(1, _))));
    assert_eq!(message.text(2).unwrap_err().to_string(), "the message has no frame 2");
}

#[test]
fn display_leaves_text_alone() {
    for text in
        [r#"{"path": "C:\\tmp"}"#, "हिन्दी ไทย e\u{301}", "می\u{200c}خواهم", "👩\u{200d}🔬", ""]
    {
        assert_eq!(Message::from(text).to_string(), text);
    }
    assert_eq!(format!("{:>8}", Message::from(["a", "", "b"])), "a |  | b");
    assert_eq!(format!("{:>3}", Message::from("a")), "  a");
}

#[test]
fn display_gives_a_terminal_no_commands() {
    let message = Message::from(("a\r\n\x1b\x7f", "\u{9b}\u{202e}\u{2028}", b"\x9bb\xe2\x80"));
    let shown = r"a\x0d\x0a\x1b\x7f | \xc2\x9b\xe2\x80\xae\xe2\x80\xa8 | \x9bb\xe2\x80";
    assert_eq!(message.to_string(), shown);
}

#[test]
fn json_comes_back_as_its_type_or_as_an_error() {
    let message = Message::from(("orders", json_frame(&("lemons", 3)).unwrap()));
    assert_eq!(message.text(1).unwrap(), r#"["lemons",3]"#);
    assert_eq!(message.json::<(&str, u8)>(1).unwrap(), ("lemons", 3));
    assert!(matches!(message.json::<u8>(1), Err(FrameError::Json(1, _))));
    assert!(matches!(message.json::<u8>(2), Err(FrameError::Missing(2))));
}
