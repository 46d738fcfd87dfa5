//! Clients over the loopback, beside the bare store. `docs/performance.md` has the method and the
//! current figures.

#[path = "../common/mod.rs"]
mod common;
mod consume;
#[path = "../common/duel.rs"]
mod duel;
mod send;

criterion::criterion_group!(benches, send::run, consume::run);
criterion::criterion_main!(benches);
