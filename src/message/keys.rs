//! A message's keys.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

/// A list in which one key needs no allocation. A `SmallVec` would not let `'a` be shortened.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) enum Keys<'a> {
    #[default]
    None,
    One(Cow<'a, str>),
    /// Two or more.
    Several(Vec<Cow<'a, str>>),
}

impl<'a> Keys<'a> {
    #[inline(always)]
    pub fn with(self, key: Cow<'a, str>) -> Self {
        match self {
            Self::None => Self::One(key),
            Self::One(first) => Self::Several(vec![first, key]),
            Self::Several(mut keys) => {
                keys.push(key);
                Self::Several(keys)
            }
        }
    }
}

impl<'a> FromIterator<Cow<'a, str>> for Keys<'a> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Cow<'a, str>>>(keys: I) -> Self {
        keys.into_iter().fold(Self::None, Self::with)
    }
}

impl<'a> Deref for Keys<'a> {
    type Target = [Cow<'a, str>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::None => &[],
            Self::One(key) => std::slice::from_ref(key),
            Self::Several(keys) => keys,
        }
    }
}

impl fmt::Debug for Keys<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
