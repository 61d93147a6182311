//! Hands a target to libFuzzer, which `scripts/fuzz` links in.
#![allow(unsafe_code, reason = "libFuzzer has only a C interface")]

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;
use std::{env, fs, slice};

type Target = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

static TARGET: OnceLock<Target> = OnceLock::new();

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *const *const c_char,
        callback: extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

/// libFuzzer ends the process, so one process runs one target.
pub(crate) fn run(seeds: &[&[u8]], target: impl Fn(&[u8]) -> bool + Send + Sync + 'static) {
    let [corpus, flags] =
        ["FUZZ_CORPUS", "FUZZ_FLAGS"].map(|name| env::var(name).expect("run this through scripts/fuzz"));
    for (index, seed) in seeds.iter().enumerate() {
        fs::write(format!("{corpus}/seed-{index}"), seed).expect("cannot write a seed");
    }
    TARGET.get_or_init(|| Box::new(target));
    let words = ["fuzz", &corpus].into_iter().chain(flags.split_whitespace());
    let words: Vec<CString> = words.flat_map(CString::new).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
    // SAFETY: the list has that many strings and then a null, and it outlives the call.
    unsafe { LLVMFuzzerRunDriver(&mut (words.len() as c_int), &mut pointers.as_ptr(), callback) };
}

/// A panic cannot unwind out of this and aborts, whereupon libFuzzer keeps the input.
extern "C" fn callback(data: *const u8, size: usize) -> c_int {
    // SAFETY: libFuzzer passes an allocation of its own with `size` bytes, even when that is 0.
    let input = unsafe { slice::from_raw_parts(data, size) };
    TARGET.get().map(|target| crate::attempt(target, input));
    0
}
