//! Sweeps over configs, and the search for the best build.
