//! The module tree and the profile of its parts.
