//! A raw, valid or nearly valid directory: inspected, salvaged, opened, read, written and reopened.
#![no_main]

mod expect;
mod inspection;
mod reading;
mod recovery;
mod rescue;

use std::path::Path;

use pocketmq::Geometry;
use pocketmq::arbitrary::{Image, NearlyValidDirectory, ValidDirectory};
use pocketmq::disk::SimDisk;
use pocketmq::internals::StoreState;
use pocketmq_fuzz::{Mode, archive, chosen, memory};

use expect::Expect;

const ROOT: &str = "store";

libfuzzer_sys::fuzz_target!(|input: &[u8]| memory::within(64 << 20, || check(input)));

fn check(input: &[u8]) {
    let seed = crc32fast::hash(input).into();
    match Mode::split(input) {
        Some((Mode::Raw, bytes)) => {
            let image = archive::unpack(bytes);
            if !asks_for_large_files(&image) {
                exercise(&image, &Expect::NOTHING, seed);
            }
        }
        Some((Mode::Valid, choices)) => {
            let directory: ValidDirectory = chosen(choices);
            exercise(directory.image(), &Expect::of_valid(&directory), seed);
        }
        Some((Mode::NearlyValid, choices)) => {
            let directory: NearlyValidDirectory = chosen(choices);
            if std::env::var_os("POCKETMQ_FUZZ_SHOW").is_some() {
                eprintln!("{directory:#?}");
            }
            exercise(directory.image(), &Expect::of_nearly_valid(&directory), seed);
        }
        None => {}
    }
}

/// A store with such sizes rightly takes more memory than this target allows.
fn asks_for_large_files(image: &Image) -> bool {
    let state = image.files.get(Path::new("pocketmq.state"));
    state.and_then(|bytes| StoreState::decode(bytes).ok()).is_some_and(|state| {
        let bytes = |g: Geometry| g.segment_bytes + g.queue_file_bytes() + g.index_file_bytes();
        bytes(state.geometry) > bytes(Geometry::default())
    })
}

fn exercise(image: &Image, expect: &Expect<'_>, seed: u64) {
    let disk = SimDisk::new(seed);
    // It fails only where a raw image uses one name for a file and for a directory.
    if image.write_to_sim(&disk, ROOT).is_ok() {
        let records = inspection::check(&disk, expect);
        let is_sound = records.as_ref().is_some_and(|log| rescue::check(&disk, log, expect));
        let is_sound = is_sound && expect.has_true_state;
        recovery::check(&disk, records.as_deref(), &Expect { is_sound, ..*expect }, seed);
    }
}
