//! One program for all of these tests, since each takes seconds to link.

mod bad_files;
mod inside;
mod runs;
mod sizes;
mod support;
