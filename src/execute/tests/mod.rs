//! The state machines on a small cluster in memory, under a paused clock.

mod compatibility;
mod drains;
mod goals;
mod kubernetes_steps;
mod machines;
mod protected_pods;
mod talos_steps;
mod world;
