//! Tests against a real API server and the Talos simulator.

mod admission;
mod cel;
mod chart;
mod comes_back;
mod controller;
mod fleet;
mod kubernetes_steps;
mod live;
mod machines;
mod operations;
mod quickstart;
mod sandbox;
mod support;
mod talosctl;
mod upgrade_k8s;
