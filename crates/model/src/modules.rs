//! The module tree of a model, and cutting a module out.
