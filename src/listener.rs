//! Accepts connections, up to a limit.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

/// Serves each connection on a task of its own, and never ends. `failure` is logged when one cannot be accepted.
pub async fn accept<F>(listener: TcpListener, most: usize, failure: &str, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let slots = Arc::new(Semaphore::new(most));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let connection = serve(stream);
                tokio::spawn(async move {
                    connection.await;
                    drop(slot);
                });
            }
            Err(error) => {
                tracing::warn!(%error, "{failure}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}
