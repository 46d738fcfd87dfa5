//! Where records are encoded before they go to their segment.

use std::mem;

/// Keeps its memory initialised when it is cleared, so that the next put need not zero it.
#[derive(Default)]
pub(super) struct Staging {
    buffer: Vec<u8>,
    len: usize,
}

impl Staging {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// Adds `len` bytes, all of which the caller must overwrite.
    #[inline]
    pub fn add(&mut self, len: usize) -> &mut [u8] {
        let start = self.len;
        self.len += len;
        while self.buffer.len() < self.len {
            self.buffer.extend_from_slice(&[0; 256]);
        }
        &mut self.buffer[start..self.len]
    }

    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Hands over the bytes, and expects as many again.
    pub fn take(&mut self) -> Vec<u8> {
        if self.len == 0 {
            return Vec::new();
        }
        let next = Vec::with_capacity(self.buffer.len().min(1 << 20));
        let mut bytes = mem::replace(&mut self.buffer, next);
        bytes.truncate(mem::take(&mut self.len));
        bytes
    }
}
