//! Comparing two configs by interleaving them.
