//! A message's two ids: the one that says where it lies, and the one that its producer gave it.

use std::fmt::{self, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use byteorder::{BigEndian, ByteOrder};

use super::{LogPosition, Timestamp};

/// Reads a host of 8 or 20 bytes: the address, then the port in four bytes.
pub(crate) fn decode_host(bytes: &[u8]) -> SocketAddr {
    let (address, port) = bytes.split_at(bytes.len() - 4);
    let address = match <[u8; 16]>::try_from(address) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(Ipv4Addr::from(BigEndian::read_u32(address))),
    };
    SocketAddr::new(address, BigEndian::read_u32(port) as u16)
}

#[inline(always)]
pub(super) fn encode_host(host: SocketAddr, out: &mut [u8]) {
    let (address, port) = out.split_at_mut(out.len() - 4);
    match host.ip() {
        IpAddr::V4(ip) => address.copy_from_slice(&ip.octets()),
        IpAddr::V6(ip) => address.copy_from_slice(&ip.octets()),
    }
    BigEndian::write_u32(port, host.port().into());
}

fn write_address(out: &mut impl Write, address: IpAddr) -> fmt::Result {
    match address {
        IpAddr::V4(ip) => write!(out, "{:08X}", ip.to_bits()),
        IpAddr::V6(ip) => write!(out, "{:032X}", ip.to_bits()),
    }
}

/// RocketMQ's offset message id: the store's address and a log position, in hex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OffsetId {
    /// The store host of the record.
    pub host: SocketAddr,
    /// Where the record starts.
    pub position: LogPosition,
}

/// Some text is not an [`OffsetId`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an offset id is 32 or 56 hex digits: an address, a port below 65536 and a position")]
#[non_exhaustive]
pub struct ParseIdError;

impl fmt::Display for OffsetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_address(f, self.host.ip())?;
        write!(f, "{:08X}{:016X}", self.host.port(), self.position.0)
    }
}

impl FromStr for OffsetId {
    type Err = ParseIdError;

    fn from_str(text: &str) -> Result<Self, ParseIdError> {
        if !matches!(text.len(), 32 | 56) || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(ParseIdError);
        }
        let number = |digits: &str| u128::from_str_radix(digits, 16).map_err(|_| ParseIdError);
        let (address, rest) = text.split_at(text.len() - 24);
        let (port, position) = rest.split_at(8);
        let address = match address.len() {
            8 => IpAddr::V4((number(address)? as u32).into()),
            _ => IpAddr::V6(number(address)?.into()),
        };
        let port = number(port)?.try_into().map_err(|_| ParseIdError)?;
        let position = LogPosition(number(position)? as u64);
        Ok(Self { host: SocketAddr::new(address, port), position })
    }
}

/// How the id that a producer gives a message is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IdLayout {
    /// That of RocketMQ's remoting clients: an address, a process id, a random number, the
    /// milliseconds since the month began (in UTC), and a counter. 32 hex digits, or 56 with IPv6.
    Remoting,
    /// That of its 5.x gRPC clients: `01`, a MAC address, a process id, the seconds since 2021
    /// began, and a counter. 34 hex digits.
    V5,
}

/// Makes `UNIQ_KEY` ids as RocketMQ's clients do.
#[derive(Clone, Debug)]
pub struct IdGenerator {
    layout: IdLayout,
    prefix: String,
    latest: Timestamp,
    /// The month of the latest id, so that the calendar is needed only when it ends.
    month: Range<Timestamp>,
    counter: u32,
}

impl IdGenerator {
    /// A generator for [`IdLayout::Remoting`]. Those that differ in address, in `random` or in the
    /// low 16 bits of `process_id` never make the same id.
    pub fn new(address: IpAddr, process_id: u32, random: u32) -> Self {
        let mut prefix = String::new();
        // Writing to a `String` cannot fail.
        let _ = write_address(&mut prefix, address);
        let _ = write!(prefix, "{:04X}{random:08X}", process_id as u16);
        Self::with_prefix(IdLayout::Remoting, prefix)
    }

    /// A generator for [`IdLayout::V5`]. Those that differ in `mac` or in the low 16 bits of
    /// `process_id` never make the same id.
    pub fn v5(mac: [u8; 6], process_id: u32) -> Self {
        let prefix = format!("01{:012X}{:04X}", BigEndian::read_u48(&mac), process_id as u16);
        Self::with_prefix(IdLayout::V5, prefix)
    }

    fn with_prefix(layout: IdLayout, prefix: String) -> Self {
        let start = Timestamp(0);
        Self { layout, prefix, latest: start, month: start..start, counter: 0 }
    }

    /// A new id, even if the clock stands still or steps back.
    #[inline]
    pub fn next_id(&mut self, now: Timestamp) -> String {
        const START_OF_2021: i64 = 1_609_459_200;
        self.counter = self.counter.wrapping_add(1);
        // The counter alone would repeat after wrapping, so each wrap takes a new unit of time.
        let (time, counter, counter_digits) = match self.layout {
            IdLayout::Remoting => {
                self.advance_to(now, (self.counter as u16 == 0).into());
                (self.millis_into_month(), self.counter & 0xFFFF, 4)
            }
            IdLayout::V5 => {
                self.advance_to(now, if self.counter == 0 { 1000 } else { 0 });
                ((self.latest.0 / 1000 - START_OF_2021) as u32, self.counter, 8)
            }
        };
        let mut digits = [0; 16];
        let number = u64::from(time) << (4 * counter_digits) | u64::from(counter);
        for (place, digit) in digits.iter_mut().rev().enumerate() {
            *digit = b"0123456789ABCDEF"[(number >> (4 * place)) as usize & 0xF];
        }
        let mut id = String::with_capacity(self.prefix.len() + 8 + counter_digits);
        id.push_str(&self.prefix);
        id.push_str(str::from_utf8(&digits[8 - counter_digits..]).unwrap_or_default());
        id
    }

    #[inline]
    fn advance_to(&mut self, now: Timestamp, at_least_millis: i64) {
        self.latest = now.max(Timestamp(self.latest.0.saturating_add(at_least_millis)));
    }

    #[inline]
    fn millis_into_month(&mut self) -> u32 {
        if !self.month.contains(&self.latest) {
            let utc = self.latest.to_utc();
            let into_month = utc.duration_since(utc.first_of_month().start_of_day()).as_millis();
            let start = Timestamp(self.latest.0 - into_month as i64);
            let length = Duration::from_secs(86_400 * utc.days_in_month() as u64);
            self.month = start..start.saturating_add(length);
        }
        (self.latest.0 - self.month.start.0) as u32
    }
}
