//! Typed requests to a worker, and their replies. A message is JSON, and large bytes travel beside it as parts.

pub use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A request that names the type of its reply. [`calls!`] implements it.
pub trait Call: Sized {
    /// Any of the calls that the same worker answers.
    type Request: From<Self> + Serialize;
    type Reply: DeserializeOwned;
    type Error: DeserializeOwned;
}

/// A request or an answer on its way. An answer has the id of its request.
#[derive(Debug)]
pub struct Message<P> {
    pub id: u32,
    pub json: String,
    pub parts: Vec<P>,
}

/// Bytes that go with a reply, as chunks to be joined.
pub enum Part {
    /// To keep: a download, or an entry of the cache.
    File(Vec<Bytes>),
    /// To hand on to another worker, once.
    Buffer(Vec<Bytes>),
}

impl Part {
    /// For what is too large to be read by the page's thread on its way to another worker.
    pub fn json(value: &impl Serialize) -> Self {
        Self::Buffer(vec![serde_json::to_vec(value).expect("a part is plain data").into()])
    }
}

pub struct Reply<T> {
    pub value: T,
    pub part: Option<Part>,
}

impl<T> From<T> for Reply<T> {
    fn from(value: T) -> Self {
        Self { value, part: None }
    }
}

impl Reply<()> {
    pub fn of(part: Part) -> Self {
        Self { value: (), part: Some(part) }
    }
}

/// A reply or an error, as JSON.
pub type Answer = Reply<String>;

pub fn encode<T: Serialize, E: Serialize>(reply: Result<Reply<T>, E>) -> Answer {
    let (result, part) = match reply {
        Ok(Reply { value, part }) => (Ok(value), part),
        Err(error) => (Err(error), None),
    };
    Reply { value: serde_json::to_string(&result).expect("a reply is plain data"), part }
}

/// Why a worker gives no more answers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Crash {
    #[error("ran out of memory: WebAssembly can use 4 GiB at most")]
    OutOfMemory,
    #[error("could not be loaded ({0})")]
    NotLoaded(String),
    #[error("is of another version than the page")]
    OtherVersion,
    #[error("crashed ({0})")]
    Trapped(String),
}

/// Declares the calls of one kind of worker: each one's method, its request as a struct with public fields, and its
/// reply. It also makes the enum that travels and the trait that the worker implements, so that the compiler holds both
/// ends to the same types.
#[macro_export]
macro_rules! calls {
    (@struct $(#[$meta:meta])* $call:ident $(($($type:ty),*))?) => {
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub struct $call $(($(pub $type),*))?;
    };
    (@struct $(#[$meta:meta])* $call:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty),* $(,)? }) => {
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub struct $call { $($(#[$field_meta])* pub $field: $type),* }
    };
    (
        enum $request:ident, trait $worker:ident, error $error:ty;
        $($(#[$meta:meta])* fn $method:ident($call:ident $($fields:tt)?) -> $reply:ty;)*
    ) => {
        $($crate::calls!(@struct $(#[$meta])* $call $($fields)?);)*

        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        pub enum $request {
            $($call($call),)*
        }

        // A worker has one JavaScript thread, so the futures need not be `Send`.
        #[allow(async_fn_in_trait)]
        pub trait $worker<P = $crate::Bytes> {
            $(async fn $method(&mut self, call: $call, parts: Vec<P>) -> Result<$crate::Reply<$reply>, $error>;)*
        }

        impl $request {
            pub async fn answer<P>(self, worker: &mut impl $worker<P>, parts: Vec<P>) -> $crate::Answer {
                match self {
                    $(Self::$call(call) => $crate::encode(worker.$method(call, parts).await),)*
                }
            }
        }

        $(
            impl From<$call> for $request {
                fn from(call: $call) -> Self {
                    Self::$call(call)
                }
            }

            impl $crate::Call for $call {
                type Request = $request;
                type Reply = $reply;
                type Error = $error;
            }
        )*
    };
}
