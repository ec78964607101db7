//! Small models with random weights that stand in for one that cannot be fetched.
