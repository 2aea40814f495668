#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ktally::fuzzing::container_path(input));
