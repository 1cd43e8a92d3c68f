//! Usage: training STEPS REQUEST_FD REPLY_FD. Takes STEPS steps for each byte that it reads.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;

const WIDTH: usize = 64;
type Matrix = Vec<Vec<f32>>;

/// Each row of each result is a block of its own.
fn layer(input: &Matrix, weights: &Matrix) -> Matrix {
    let dot = |row: &[f32], column: &[f32]| row.iter().zip(column).map(|(a, b)| a * b).sum::<f32>();
    let apply = |row: &Vec<f32>| weights.iter().map(|column| dot(row, column).max(0.0)).collect();
    input.iter().map(apply).collect()
}

fn main() -> std::io::Result<()> {
    let numbers: Vec<i32> = std::env::args().skip(1).flat_map(|word| word.parse()).collect();
    // SAFETY: the benchmark has opened both for this process alone.
    let (mut requests, mut replies) =
        unsafe { (File::from_raw_fd(numbers[1]), File::from_raw_fd(numbers[2])) };
    let weights = vec![vec![0.01; WIDTH]; WIDTH];
    writeln!(replies, "{}", std::process::id())?;
    while requests.read(&mut [0])? > 0 {
        for _ in 0..numbers[0] {
            let batch = vec![vec![1.0; WIDTH]; 16];
            std::hint::black_box((0..6).fold(batch, |input, _| layer(&input, &weights)));
        }
        writeln!(replies)?;
    }
    Ok(())
}
