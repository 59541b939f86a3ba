//! These run the real kustomize, and `agreement` the real flux.

mod agreement;
mod building;
mod obstacles;
mod support;
mod variables;
