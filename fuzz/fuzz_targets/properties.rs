#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| _ = hoodoo_fuzz::formats::properties(input));
