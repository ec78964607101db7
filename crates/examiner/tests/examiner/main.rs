//! One program for all of these tests, since each takes seconds to link.

mod judging;
mod preprocessing;
mod support;
