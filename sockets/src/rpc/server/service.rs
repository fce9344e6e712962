//! Serving a `tower::Service`.

use std::error::Error;
use std::future::poll_fn;

use tower_service::Service;

use super::Server;
use super::serving::Incoming;
use crate::IntoMessage;
use crate::rpc::Failure;

type BoxError = Box<dyn Error + Send + Sync>;

impl Server {
    /// Answers each request with a `tower::Service`, in a task of its own on the current runtime. Needs the `tower`
    /// feature. It returns once the server [drains](Self::drain) or closes, and those tasks go on.
    ///
    /// Requests wait while the service is not ready. The future of a call that is cancelled is dropped. An error
    /// fails the call: a [`Failure`] as it is, also behind middleware, and any other with the code 0 and its text.
    ///
    /// # Errors
    ///
    /// The service's own, if it will never be ready again.
    ///
    /// # Cancel safety
    ///
    /// Cancelling it drops the one request that waits for the service, if any.
    pub async fn serve<S>(&self, mut service: S) -> Result<(), BoxError>
    where
        S: Service<Incoming, Response: IntoMessage + Send, Error: Into<BoxError>>,
        S::Future: Send + 'static,
    {
        while let Some(mut request) = self.next().await {
            // Asked only now, because a service that sheds load acts on what it last found.
            let ready = poll_fn(|cx| service.poll_ready(cx).map_err(Into::into));
            match request.unless_cancelled(ready).await {
                Some(Ok(())) => {}
                Some(Err(error)) => {
                    _ = request.fail_now(&Failure::declined(0, &error));
                    return Err(error);
                }
                None => continue,
            }
            let answer = service.call(request.take_incoming());
            tokio::spawn(async move {
                // An answer that cannot be sent is counted.
                _ = match request.unless_cancelled(answer).await? {
                    Ok(reply) => request.reply_now(reply),
                    Err(error) => request.fail_now(&failure_of(error.into())),
                };
                Some(())
            });
        }
        Ok(())
    }
}

fn failure_of(error: BoxError) -> Failure {
    error.downcast().map_or_else(|other| Failure::new(0, other), |failure| *failure)
}
