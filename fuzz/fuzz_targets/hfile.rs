#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    hoodoo_fuzz::formats::hfile(input);
});
