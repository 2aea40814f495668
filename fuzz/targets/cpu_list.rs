#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| ktally_fuzz::cpu_list(input));
