//! A service with several methods, an error type, a stream and a trace header.
//!
//!     cargo run --example typed_service --features serde

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use zestmq::rpc::typed::{Error, Handlers, Method};
use zestmq::rpc::{Client, Incoming, Server};

// What both ends share.

#[derive(Serialize, Deserialize)]
struct Prompt {
    text: String,
    most_tokens: usize,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
enum ModelError {
    #[error("the text is empty")]
    Empty,
    #[error("there is no model {0}")]
    UnknownModel(String),
}

const LOAD: Method<String, (), ModelError> = Method::new("load");
const COUNT: Method<String, usize, ModelError> = Method::new("count");
const GENERATE: Method<Prompt, String, ModelError> = Method::new("generate");

// The server.

async fn load(_: Incoming, model: String) -> Result<(), ModelError> {
    if model == "parrot" { Ok(()) } else { Err(ModelError::UnknownModel(model)) }
}

async fn count(call: Incoming, text: String) -> Result<usize, ModelError> {
    println!("counting for trace {:?}, with {:?} left", call.header("trace"), call.time_left());
    if text.is_empty() { Err(ModelError::Empty) } else { Ok(text.split(' ').count()) }
}

fn generate(_: Incoming, prompt: Prompt) -> impl Stream<Item = Result<String, ModelError>> {
    let words = Vec::from_iter(prompt.text.split(' ').map(str::to_owned));
    stream::iter(words).cycle().take(prompt.most_tokens).then(async |word| {
        tokio::time::sleep(Duration::from_millis(20)).await;
        Ok(word)
    })
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let handlers = Handlers::new().call(LOAD, load).call(COUNT, count).stream(GENERATE, generate);
    let client = Client::new();
    client.set_timeout(Duration::from_secs(5));
    for _ in 0..2 {
        let (server, handlers) = (Server::new(), handlers.clone());
        client.connect(server.bind("tcp://127.0.0.1:0").await?)?;
        tokio::spawn(async move { handlers.serve(&server).await });
    }

    let text = "pieces of eight".to_owned();
    println!("{} words", COUNT.call(&client, &text).header("trace", "4bf92f35").await?);
    if let Err(Error::Method(ModelError::UnknownModel(name))) =
        LOAD.call(&client, &"owl".into()).await
    {
        println!("no {name} here");
    }
    let mut tokens = GENERATE.call(&client, &Prompt { text, most_tokens: 7 }).stream();
    while let Some(token) = tokens.next().await {
        println!("{}", token?);
    }
    Ok(())
}
