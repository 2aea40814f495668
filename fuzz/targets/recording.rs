#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ktally_fuzz::recording::replay(input));
