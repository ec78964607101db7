//! Outcomes as the page shows and exports them: tables, curves and words. Nothing here measures.

pub mod decision;
pub mod devices;
pub mod engines;
pub mod first_answer;
pub mod gates;
pub mod graph;
pub mod kit;
pub mod modules;
pub mod names;
pub mod operators;
pub mod optimum;
pub mod qr;
pub mod quality;
pub mod runs;
pub mod shipping;
pub mod snippets;
pub mod sweep;
pub mod table;
pub mod verdict;
pub mod workloads;
pub mod works_on;
