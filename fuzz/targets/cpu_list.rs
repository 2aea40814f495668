#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| ktally::fuzzing::cpu_list(input));
