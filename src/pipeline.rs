//! The one way through: bind, build, load, check, time. A benchmark, a module, a sweep's cell and a stand-in all take it.

mod builder;
mod runner;
mod session;
mod trial;

pub use builder::Builder;
pub use runner::Runners;
pub use session::Session;
pub use trial::Trial;

/// The result of `work`, and the milliseconds that it took.
pub async fn timed<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<(T, f64), E> {
    let start = port::now();
    Ok((work.await?, port::now() - start))
}
