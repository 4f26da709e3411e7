//! Seeded changes to valid inputs, through the entry points of `fuzz/`. `HOODOO_MUTATIONS` sets how many.

#[path = "../../../../fuzz/src/checkpoints.rs"]
mod checkpoints;
#[path = "../../../../fuzz/src/formats.rs"]
mod formats;
#[path = "../../../../fuzz/src/pages.rs"]
mod pages;

use std::process::Command;

use fastrand::Rng;
use rustix::process::{Resource, Rlimit, setrlimit};

type Target = (&'static str, fn(&[u8]) -> Option<()>, Vec<Vec<u8>>);

const IS_CHILD: &str = "HOODOO_FUZZING_CHILD";

/// A length that is believed without a check asks for more than this.
const MEMORY_BYTES: u64 = 3 << 29;

/// What lengths and counts overflow at, in each encoding of them.
const EXTREMES: [&[u8]; 8] = [
    &[0, 0, 0, 0],
    &[0x7f, 0xff, 0xff, 0xff],
    &[0xff, 0xff, 0xff, 0x7f],
    &[0xff; 8],
    &[0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff],
    &[0xfe, 0xff, 0xff, 0xff, 0x0f],
    &[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
    &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
];

fn mutate(input: &mut Vec<u8>, random: &mut Rng) {
    // Most of a small HFile is padding, which nothing reads.
    let places = std::iter::repeat_with(|| random.usize(..input.len())).take(20);
    let at = places.reduce(|found, next| if input[found] == 0 { next } else { found }).unwrap();
    let at = at.saturating_sub(random.usize(..4));
    let extreme = EXTREMES[random.usize(..EXTREMES.len())].iter().copied();
    match random.u8(..8) {
        0 | 1 => input[at] = random.u8(..),
        2 | 3 => input[at] ^= 1 << random.u8(..8),
        4 | 5 => input[at..].iter_mut().zip(extreme).for_each(|(byte, new)| *byte = new),
        6 => drop(input.splice(at..=at, extreme)),
        _ if random.bool() => input.truncate(at + 1),
        _ => drop(input.drain(at + 1..input.len().min(at + 1 + random.usize(..8)))),
    }
}

fn survive((name, parse, seeds): Target, mutations: u64) {
    assert!(seeds.iter().all(|seed| parse(seed).is_some()), "{name} refuses a valid input");
    let mut refused = 0;
    for number in 0..mutations {
        let mut random = Rng::with_seed(number);
        let mut input = seeds[random.usize(..seeds.len())].clone();
        (0..random.usize(1..4)).for_each(|_| mutate(&mut input, &mut random));
        // An allocation that fails aborts, so only this tells which input it was.
        println!("{name} {number}");
        refused += u64::from(parse(&input).is_none());
    }
    assert!(refused > mutations / 10, "{name} noticed only {refused} changes");
}

#[test]
fn no_parser_panics_or_allocates_without_bound() {
    if std::env::var_os(IS_CHILD).is_some() {
        setrlimit(Resource::Data, Rlimit { current: Some(MEMORY_BYTES), maximum: Some(MEMORY_BYTES) })
            .unwrap();
        let mutations = std::env::var("HOODOO_MUTATIONS").map_or(1000, |count| count.parse().unwrap());
        let targets = [checkpoints::targets(), formats::targets(), pages::targets()];
        return targets.into_iter().flatten().for_each(|target| survive(target, mutations));
    }
    // The limit would bind the other tests too, so this one runs again in a process of its own.
    let arguments = ["--exact", "fuzzing::no_parser_panics_or_allocates_without_bound", "--nocapture"];
    let child =
        Command::new(std::env::current_exe().unwrap()).args(arguments).env(IS_CHILD, "1").output().unwrap();
    let said = String::from_utf8_lossy(&child.stdout);
    let last = Vec::from_iter(said.lines().rev().take(12));
    assert!(said.contains("1 passed"), "{last:?}\n{}", String::from_utf8_lossy(&child.stderr));
}
