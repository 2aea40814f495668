#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ktally::fuzzing::MACHINE.sysfs(input));
