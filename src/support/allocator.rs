//! Makes the C library's allocator give large buffers back to the system.

/// Once a large buffer is freed, glibc serves all of that size from the heap of the thread that
/// asks, and keeps them there. Each downloading thread would then hold a decoder's worth of memory.
/// Fixed thresholds switch that off. musl needs nothing.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "the standard library does not wrap `mallopt`")]
pub fn return_large_buffers() {
    use std::ffi::c_int;

    const M_TRIM_THRESHOLD: c_int = -1;
    const M_MMAP_THRESHOLD: c_int = -3;
    unsafe extern "C" {
        fn mallopt(parameter: c_int, value: c_int) -> c_int;
    }
    // SAFETY: `mallopt` takes two integers, and is called before any other thread starts.
    unsafe {
        mallopt(M_MMAP_THRESHOLD, 1 << 20);
        mallopt(M_TRIM_THRESHOLD, 4 << 20);
    }
}

#[cfg(not(target_env = "gnu"))]
pub fn return_large_buffers() {}
