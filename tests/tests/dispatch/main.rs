//! The `dispatch` binary, against web apps on loopback.

mod action;
mod attempts;
mod calls;
mod config;
mod fortnight;
mod github;
mod handover;
mod held_back;
mod identity;
mod insight;
mod life;
mod mirror;
mod names;
mod next;
mod probe;
mod requests;
mod rig;
mod servers;
mod signals;
mod start;
mod state;
mod watch;
mod window;
