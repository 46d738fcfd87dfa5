//! Raw, valid and nearly valid bytes as a record or a blank.
#![no_main]

use pocketmq::arbitrary::{NearlyValidRecord, RecordFault, ValidRecord};
use pocketmq::format::{
    Blank, Field, Layout, MAGIC_V2, MIN_RECORD_LEN, Record, RecordDraft, SysFlag, Trailer, reseal,
};
use pocketmq_fuzz::{Mode, chosen, memory};

libfuzzer_sys::fuzz_target!(|input: &[u8]| memory::in_proportion_to(input, check));

fn check(input: &[u8]) {
    match Mode::split(input) {
        Some((Mode::Raw, bytes)) => {
            any_bytes(bytes);
            resealed(bytes);
        }
        Some((Mode::Valid, choices)) => valid(&chosen(choices)),
        Some((Mode::NearlyValid, choices)) => nearly_valid(&chosen(choices)),
        None => {}
    }
}

fn valid(valid: &ValidRecord) {
    let record = Record::decode(&*valid.bytes, valid.trailer).expect("it is valid");
    assert_eq!(
        (record.topic(), record.queue(), record.queue_offset(), record.position(), record.body()),
        (&*valid.topic, valid.queue, valid.queue_offset, valid.position, &*valid.body)
    );
    assert_eq!(
        (record.born_time(), record.born_host(), record.store_time(), record.store_host()),
        (valid.born_time, valid.born_host, valid.store_time, valid.store_host)
    );
    assert_eq!(
        (record.flag(), record.sys_flag(), record.reconsume_times(), record.prepared_position()),
        (valid.flag, valid.sys_flag, valid.reconsume_times, valid.prepared_position)
    );
    for (name, value) in &valid.properties {
        assert_eq!(record.properties().get(name), Some(&**value));
    }
    any_bytes(&valid.bytes);
}

fn nearly_valid(NearlyValidRecord { bytes, fault, original, .. }: &NearlyValidRecord) {
    assert_ne!(*bytes, original.bytes);
    let is_certain = match fault {
        RecordFault::CutShort | RecordFault::FlippedBit(Field::Body) => true,
        RecordFault::FlippedBit(_) | RecordFault::Torn => original.trailer == Trailer::Required,
        _ => false,
    };
    assert!(!is_certain || Record::decode(bytes, original.trailer).is_err(), "{fault:?} passes");
    any_bytes(bytes);
}

/// Gets raw bytes past the checksums.
fn resealed(bytes: &[u8]) {
    let mut sealed = bytes.to_vec();
    assert_eq!(reseal(&mut sealed), Layout::measure(bytes).map(drop));
    let is_well_formed = Record::decode_unchecked(bytes).is_ok();
    assert_eq!(Record::decode(&sealed, Trailer::Advisory).is_ok(), is_well_formed);
    any_bytes(&sealed);
}

fn any_bytes(bytes: &[u8]) {
    fields_are_adjacent(bytes);
    let blank = Blank::decode(bytes);
    assert!(blank.is_none_or(|blank| bytes.starts_with(&blank.encode())));

    let decoded = |trailer| Record::decode(bytes, trailer);
    let record = match Record::decode_unchecked(bytes) {
        Ok(record) => record,
        Err(error) => {
            assert_eq!(decoded(Trailer::Advisory), Err(error.clone()));
            return assert_eq!(decoded(Trailer::Required), Err(error));
        }
    };
    assert_eq!(blank, None);
    assert_eq!(decoded(Trailer::Advisory).map(drop), record.check_body());
    assert_eq!(decoded(Trailer::Required).is_ok(), record.check_trailer().is_ok());
    is_self_contained(&record);
    can_be_written_again(&record);
}

fn fields_are_adjacent(bytes: &[u8]) {
    let (mut end, mut count) = (0, 0);
    for (field, range) in Layout::fields(bytes) {
        assert_eq!((field, range.start), (Field::ALL[count], end));
        (end, count) = (range.end, count + 1);
    }
    assert!(end <= bytes.len());
    let size = Layout::measure(bytes).ok().map(|layout| layout.size());
    assert_eq!(size, (count == Field::ALL.len()).then_some(end));
}

fn is_self_contained(record: &Record<&[u8]>) {
    let bytes = record.as_bytes();
    assert!(bytes.len() >= MIN_RECORD_LEN);
    assert_eq!(record.end() - record.position(), bytes.len() as u64);
    assert_eq!(Field::ALL.map(|field| record.field(field)).concat(), bytes);
    assert_eq!(
        Record::decode_unchecked(bytes).expect("what follows is ignored"),
        record.detached()
    );
    assert!(Record::decode_unchecked(&bytes[..bytes.len() - 1]).is_err());

    assert_eq!(record.offset_id().to_string().parse(), Ok(record.offset_id()));
    assert_eq!(record.tag(), record.properties().get("TAGS"));
    let keys = record.id().iter().count() + record.keys().count();
    assert_eq!(
        record.indexed_keys().count(),
        if record.sys_flag().is_indexed() { keys } else { 0 }
    );
    assert!(!format!("{record:?}").contains(char::is_control));
    // What a compressed body expands to is the `compression` target's matter.
    if !record.sys_flag().has(SysFlag::COMPRESSED) {
        assert_eq!(record.decompressed_body().expect("it is not compressed"), record.body());
    } else if record.sys_flag().codec().is_none() {
        assert!(record.decompressed_body().is_err());
    }
}

/// Every accessor's value, encoded again, gives the bytes that it came from.
fn can_be_written_again(record: &Record<&[u8]>) {
    let draft = RecordDraft::from(record);
    let mut bytes = Vec::new();
    draft.encode(&mut bytes).expect("what was decoded fits");
    let copy = Record::decode(&bytes, Trailer::Advisory).expect("what was encoded is valid");
    let was_needlessly_v2 =
        record.field(Field::Magic) == MAGIC_V2.to_be_bytes() && record.topic().len() <= 127;
    for field in Field::ALL {
        let may_differ = match field {
            Field::TotalSize | Field::Magic | Field::TopicLength => was_needlessly_v2,
            Field::BodyCrc => record.check_body().is_err(),
            // A port is stored in four bytes, and read from the last two.
            Field::BornHost | Field::StoreHost => {
                record.field(field).last_chunk::<4>().is_some_and(|port| port[..2] != [0, 0])
            }
            _ => false,
        };
        assert_eq!(copy.field(field) != record.field(field), may_differ, "{field}");
    }
}
