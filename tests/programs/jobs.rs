//! Keeps a buffer in each step. `--cfg own_allocator` takes all memory from one large mapping.

mod store {
    pub struct Store<T>(pub Vec<Vec<T>>);

    impl<T: Clone> Store<T> {
        #[inline(always)]
        fn make(value: T) -> Vec<T> {
            vec![value; 500_000] // LEAK
        }

        #[inline(never)]
        pub fn remember(&mut self, value: T) {
            self.0.push(Self::make(value));
        }
    }
}

#[cfg(own_allocator)]
mod bump {
    use std::alloc::{GlobalAlloc, Layout};
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    extern "C" {
        fn mmap(at: usize, size: usize, access: i32, flags: i32, file: i32, offset: i64) -> usize;
    }

    struct Bump(AtomicUsize);

    unsafe impl GlobalAlloc for Bump {
        #[inline(never)]
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            if self.0.load(Relaxed) == 0 {
                self.0.store(mmap(0, 1 << 30, 3, 0x22, -1, 0), Relaxed);
            }
            self.0.fetch_add((layout.size() + 63) & !63, Relaxed) as *mut u8
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }

    #[global_allocator]
    static ALLOCATOR: Bump = Bump(AtomicUsize::new(0));
}

fn main() {
    let mut store = store::Store(Vec::new());
    for step in 1..=100u32 {
        store.remember(step);
        println!("step {step}");
        std::thread::sleep(std::time::Duration::from_millis(4));
    }
    std::hint::black_box(&store);
}
