//! Predicting a profile for a model that cannot be fetched.
