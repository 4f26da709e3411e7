#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| _ = hoodoo_fuzz::pages::parquet_pages(input));
