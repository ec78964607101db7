//! One program for all of these tests, since each takes seconds to link.

mod agreement;
mod damage;
mod generation;
mod preprocessing;
mod support;
mod tasks;
