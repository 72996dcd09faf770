//! Slow tests of breadth. `.ci/long` runs them, and `.ci/run` leaves them out.

mod baking;
mod host;
mod installing;
mod packages;
mod publishing;
mod pushes;
mod verity;
mod wiring;
