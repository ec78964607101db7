//! One program for all of these tests, since each takes seconds to link.

mod agreement;
mod preprocessing;
mod support;
