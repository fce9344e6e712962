//! Wine has one user, so these tests make pipes in the name of another.

use windows_sys::Win32::Security::Authorization::{GetSecurityInfo, SE_KERNEL_OBJECT};
use windows_sys::Win32::Security::{ACCESS_ALLOWED_ACE, DACL_SECURITY_INFORMATION, GetAce};

use super::*;

/// An administrator, which wine's user is, may give a pipe to this group.
const ADMINISTRATORS: &str = "S-1-5-32-544";

/// The users that the object's rules let in.
fn admitted(object: HANDLE) -> Vec<User> {
    let (mut rules, mut rule, none) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    let (kind, wanted) = (SE_KERNEL_OBJECT, DACL_SECURITY_INFORMATION);
    let (no_rules, descriptor) = (ptr::null_mut(), &mut ptr::null_mut());
    unsafe {
        assert_eq!(
            GetSecurityInfo(object, kind, wanted, none, none, &mut rules, no_rules, descriptor),
            0
        );
        let users = (0..(*rules).AceCount).map(|index| {
            checked(GetAce(rules, index.into(), &mut rule)).unwrap();
            let user = &raw mut (*rule.cast::<ACCESS_ALLOWED_ACE>()).SidStart;
            User::from_sid(user.cast()).unwrap()
        });
        users.collect()
    }
}

#[test]
fn a_pipe_admits_its_user_alone() {
    let (listener, _) = Listener::bind(&IpcName::Temporary, &Settings::default()).unwrap();
    assert_eq!(admitted(listener.waiting[0].0.raw()), [User::current().unwrap()]);
}

#[test]
fn a_private_file_admits_its_user_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("secret");
    let mut users = admitted(crate::create_private_file(&path).unwrap().as_raw_handle());
    // Wine keeps only a Unix mode, and adds the system's account to the rules that it makes from that.
    users.retain(|user| user.0 != "S-1-5-18");
    assert_eq!(users, [User::current().unwrap()]);
    assert_eq!(crate::create_private_file(&path).unwrap_err().kind(), ErrorKind::AlreadyExists);
}

#[tokio::test]
async fn a_pipe_that_another_user_made_first_is_neither_dialled_nor_bound() {
    let (name, settings) = (IpcName::Abstract("squatted".to_owned()), Settings::default());
    let ours = pipe_name(&User::current().unwrap(), &name, "data").unwrap();
    let _theirs =
        create(&User(ADMINISTRATORS.to_owned()), &ours, PIPE_UNLIMITED_INSTANCES, &settings)
            .unwrap();
    let refusals =
        [connect(&name, &settings).await.map(drop), Listener::bind(&name, &settings).map(drop)];
    for refusal in refusals {
        let expected = format!("its named pipe belongs to another user, {ADMINISTRATORS}");
        assert_eq!(refusal.unwrap_err().to_string(), expected);
    }
}
