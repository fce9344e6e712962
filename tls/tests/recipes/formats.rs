//! How certificates and keys may be written.

use crate::{Folder, assert_refused};

const LEAF: &str = "issue leaf /CN=feed.test ca; cp ca trust";

#[test]
fn each_form_is_read() {
    let each =
        |filter: &str| format!("for f in leaf leaf.key trust; do {filter} <$f >t; mv t $f; done");
    for change in [
        &each("sed 's/^/    /'"),
        &each("sed 's/$/ \\r/'"),
        &each("iconv -t UTF-16"),
        &each("(printf '\\357\\273\\277'; cat; printf '\\0')"),
        "openssl x509 -in ca -text -out trust; cat leaf.key >>leaf; cp leaf leaf.key",
        "openssl x509 -in ca -trustout -out trust",
        "openssl x509 -in ca -addtrust serverAuth -addtrust clientAuth -setalias Ours -out trust",
        "openssl x509 -in ca -addreject emailProtection -out trust
         openssl x509 -in leaf -setalias Feed -out t; mv t leaf",
        "openssl x509 -in ca -outform DER -out trust
         openssl x509 -in leaf -outform DER -out t; mv t leaf
         openssl pkey -in leaf.key -outform DER -out t; mv t leaf.key",
    ] {
        let folder = Folder::with(&format!("{LEAF}; {change}"));
        assert_eq!(
            (folder.dial("trust", "feed.test"), folder.admit("trust")),
            (Ok(()), Ok(())),
            "{change}"
        );
    }
}

#[test]
fn trust_that_yields_nobody_is_an_error() {
    for (change, words) in [
        (": >trust", "trust has no certificate"),
        ("printf /etc/ca.pem >trust", "the name of a file"),
        ("cp ca.key trust", "not a key"),
        ("openssl pkey -in ca.key -outform DER -out trust", "not a key"),
        ("sed 's/^/# /' ca >trust", "trust has no certificate"),
        ("sed '$d' ca >trust", "not well-formed PEM"),
        ("tr '\\n' ' ' <ca >trust", "lines of their own"),
        ("sed 3d ca >>trust", "damaged in certificate 2"),
        ("openssl x509 -in ca -addtrust emailProtection -out trust", "trust settings"),
        ("openssl x509 -in ca -addreject anyExtendedKeyUsage -out trust", "trust settings"),
    ] {
        let folder = Folder::with(&format!("{LEAF}; {change}"));
        assert_refused(folder.server("leaf", Some("trust")).map(drop), words);
        assert_refused(folder.client(None, "trust").map(drop), words);
    }
}

#[test]
fn trust_settings_hold_for_their_own_use() {
    let folder = Folder::with(
        "issue middle /CN=Middle ca basicConstraints=CA:TRUE
         issue leaf /CN=feed.test middle; cat middle >>leaf
         openssl x509 -in middle -addreject clientAuth | cat - ca >trust",
    );
    assert_eq!(folder.dial("trust", "feed.test"), Ok(()));
    assert_refused(folder.admit("trust"), "trust settings");
}

#[test]
fn an_unfit_identity_is_explained() {
    for (change, words) in [
        ("cp ca.key leaf.key", "key does not have the key of the first certificate in leaf"),
        ("cat ca leaf >t; mv t leaf", "put authorities last"),
        ("cp leaf leaf.key", "key has no unencrypted private key"),
        ("openssl pkey -in ca.key -aes128 -passout pass:word -out leaf.key", "decrypt it"),
        ("openssl genrsa -traditional -aes128 -passout pass:word -out leaf.key", "decrypt it"),
        ("KEY=rsa:1024; own leaf /CN=a", "2048 to 4096 bits"),
        ("KEY=ed448; own leaf /CN=a", "P-521 or Ed25519"),
    ] {
        assert_refused(
            Folder::with(&format!("{LEAF}; {change}")).identity("leaf").map(drop),
            words,
        );
    }
}
