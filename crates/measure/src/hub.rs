//! The Hugging Face Hub: ids, listings and refusals.
