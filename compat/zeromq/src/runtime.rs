//! Tasks and timers of the runtime that the features select. Dependents' tests use them.

cfg_if::cfg_if! {
    if #[cfg(feature = "tokio-runtime")] {
        pub use tokio::{main, test};
        use tokio::{task as tasks, time as timers};
    } else if #[cfg(feature = "async-std-runtime")] {
        pub use async_std::{main, test};
        use async_std::task as tasks;
        mod timers {
            pub use async_std::{future::timeout, task::sleep};
        }
    } else if #[cfg(feature = "async-dispatcher-runtime")] {
        #[cfg(feature = "async-dispatcher-macros")]
        pub use async_dispatcher::{main, test};
        use {async_dispatcher as tasks, async_dispatcher as timers};
    } else {
        compile_error!("enable tokio-runtime, async-std-runtime or async-dispatcher-runtime");
    }
}

/// Spawning and waiting.
pub mod task {
    use std::any::Any;
    use std::error::Error;
    use std::pin::Pin;
    use std::task::{Context, Poll};
    use std::time::Duration;

    use futures::FutureExt;

    use super::{tasks, timers};

    /// Runs `task` in the background.
    #[track_caller]
    pub fn spawn<T>(task: T) -> JoinHandle<T::Output>
    where
        T: Future<Output: Send> + Send + 'static,
    {
        tasks::spawn(task).into()
    }

    /// Waits for so long.
    pub async fn sleep(duration: Duration) {
        timers::sleep(duration).await;
    }

    /// Cancels `future` and fails if it takes longer than `limit`.
    pub async fn timeout<F: Future<Output = T>, T>(
        limit: Duration,
        future: F,
    ) -> Result<T, Box<dyn Error>> {
        timers::timeout(limit, future).await.map_err(Box::from)
    }

    /// The outcome of a spawned task.
    pub struct JoinHandle<T>(tasks::JoinHandle<T>);

    impl<T> From<tasks::JoinHandle<T>> for JoinHandle<T> {
        fn from(handle: tasks::JoinHandle<T>) -> Self {
            Self(handle)
        }
    }

    impl<T> Future for JoinHandle<T> {
        type Output = Result<T, JoinError>;

        fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
            let outcome = self.0.poll_unpin(cx);
            #[cfg(feature = "tokio-runtime")]
            return outcome.map_err(JoinError::from);
            #[cfg(not(feature = "tokio-runtime"))]
            outcome.map(Ok)
        }
    }

    /// Why a task has no result. Only tokio reports either case.
    #[derive(Debug)]
    pub enum JoinError {
        /// It was dropped before its end.
        Cancelled,
        /// It panicked with this payload.
        Panic(Box<dyn Any + Send>),
    }

    impl JoinError {
        /// Whether it was dropped before its end.
        pub fn is_cancelled(&self) -> bool {
            !self.is_panic()
        }

        /// Whether it panicked.
        pub fn is_panic(&self) -> bool {
            matches!(self, Self::Panic(_))
        }
    }

    #[cfg(feature = "tokio-runtime")]
    impl From<tokio::task::JoinError> for JoinError {
        fn from(error: tokio::task::JoinError) -> Self {
            error.try_into_panic().map_or(Self::Cancelled, Self::Panic)
        }
    }
}
