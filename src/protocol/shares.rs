//! The two ways to share out queues that both brokers and clients know.

use super::MessageQueue;

/// A run of neighbouring queues for member number `own` of `members`. The first runs are the longer.
pub(crate) fn run(queues: &[MessageQueue], members: usize, own: usize) -> Vec<MessageQueue> {
    let (each, spare) = (queues.len() / members, queues.len() % members);
    let start_of = |member: usize| member * each + member.min(spare);
    queues[start_of(own)..start_of(own + 1)].to_vec()
}

/// What member number `own` gets when the queues are dealt out in turn.
pub(crate) fn dealt(queues: &[MessageQueue], members: usize, own: usize) -> Vec<MessageQueue> {
    queues.iter().skip(own).step_by(members).cloned().collect()
}
