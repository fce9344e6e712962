//! The scope of `inproc://` names.

use std::any::Any;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock};

use once_cell::race::OnceBox;

use crate::runtime::process::PerProcess;

/// A scope for `inproc://` names: sockets meet only if their
/// [options](crate::Options::context) have the same context. Clones are the same context.
#[derive(Clone)]
pub struct Context(
    // Untyped, because the directory holds sockets, and sockets hold their context.
    Arc<PerProcess<OnceLock<Box<dyn Any + Send + Sync>>>>,
);

impl Context {
    /// A scope that no other socket uses yet.
    #[expect(clippy::new_without_default, reason = "the default context is the shared one")]
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn global() -> Self {
        static GLOBAL: OnceBox<Context> = OnceBox::new();
        GLOBAL.get_or_init(|| Box::new(Self::new())).clone()
    }

    /// The inproc carrier's directory of names.
    pub(crate) fn directory<T: Any + Default + Send + Sync>(&self) -> &T {
        let directory = self.0.get().get_or_init(|| Box::<T>::default());
        directory.downcast_ref().expect("there is one type of directory")
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(&Arc::as_ptr(&self.0)).finish()
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Context {}

// The directory is behind a lock, and no foreign code runs under that.
impl UnwindSafe for Context {}
impl RefUnwindSafe for Context {}
