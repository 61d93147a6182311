//! Feeds mutated input to a parser. A target is an ordinary test in a module named `fuzz`.
//!
//! `cargo test` gives each a fixed series of mutations of its seeds. `scripts/fuzz` runs the same ones under libFuzzer.
#![allow(unexpected_cfgs, reason = "scripts/fuzz sets `fuzzing`")]

#[cfg(fuzzing)]
mod guided;
mod mutate;

use std::time::{Duration, Instant};

use fastrand::Rng;

/// Thousands of times what any target takes, so that only runaway work reaches it.
const PATIENCE: Duration = Duration::from_secs(30);

/// `target` asserts what must hold for any input, and says whether the parser accepted this one.
pub fn fuzz(cases: u32, seeds: &[impl AsRef<[u8]>], target: impl Fn(&[u8]) -> bool + Send + Sync + 'static) {
    let seeds: Vec<&[u8]> = seeds.iter().map(AsRef::as_ref).collect();
    for seed in &seeds {
        assert!(attempt(&target, seed), "a seed is refused, so its mutations would reach little");
    }
    #[cfg(fuzzing)]
    guided::run(&seeds, target);
    #[cfg(not(fuzzing))]
    {
        let mut rng = Rng::with_seed(1);
        (0..cases).for_each(|_| _ = attempt(&target, &mutate::mutation(&mut rng, &seeds)));
    }
}

/// [`fuzz`] for a parser of text.
pub fn fuzz_text(cases: u32, seeds: &[impl AsRef<[u8]>], target: impl Fn(&str) -> bool + Send + Sync + 'static) {
    fuzz(cases, seeds, move |bytes| target(&String::from_utf8_lossy(bytes)));
}

/// The bytes as a network might deliver them. The cuts depend on the content alone.
pub fn pieces(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut rng = Rng::with_seed(bytes.iter().map(|byte| u64::from(*byte)).sum());
    let longest = 1 + bytes.len() / 100 + rng.usize(..20);
    std::iter::from_fn(|| bytes.split_off(..rng.usize(1..=longest).min(bytes.len())).filter(|it| !it.is_empty()))
        .collect()
}

fn attempt(target: &impl Fn(&[u8]) -> bool, input: &[u8]) -> bool {
    let (_shown, began) = (ShownOnFailure(input), Instant::now());
    let is_accepted = target(input);
    assert!(began.elapsed() < PATIENCE, "it took {:?}", began.elapsed());
    is_accepted
}

struct ShownOnFailure<'a>(&'a [u8]);

impl Drop for ShownOnFailure<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the input, of {} bytes: b\"{:.2000}\"", self.0.len(), self.0.escape_ascii().to_string());
        }
    }
}
