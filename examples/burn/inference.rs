//! Inference in a loop. Usage: inference wgpu|ndarray unread|read|keep STEPS
//!
//! `unread` never reads a result, `read` reads each, and `keep` also keeps a tensor in each step.

use burn::backend::{NdArray, Wgpu};
use burn::tensor::{activation::sigmoid, backend::Backend, Distribution, Tensor};

const BATCH: usize = 64;
const WIDTH: usize = 64;

fn infer<B: Backend>(mode: &str, steps: usize) {
    let device = B::Device::default();
    let weights = Tensor::<B, 2>::ones([WIDTH, WIDTH], &device) / WIDTH as f32;
    let mut history = Vec::new();
    for step in 1..=steps {
        let input = Tensor::<B, 2>::random([BATCH, WIDTH], Distribution::Default, &device);
        let output = sigmoid(input.matmul(weights.clone()));
        if mode == "keep" {
            let values = [step as f32; 65536];
            history.push(Tensor::<B, 1>::from_floats(&values[..], &device)); // LEAK
        }
        if mode != "unread" {
            std::hint::black_box(output.into_data());
        }
        println!("step {step}");
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, backend, mode, steps] = &arguments[..] else {
        panic!("usage: inference wgpu|ndarray unread|read|keep STEPS");
    };
    let steps = steps.parse().expect("STEPS is a number");
    match backend.as_str() {
        "wgpu" => infer::<Wgpu>(mode, steps),
        _ => infer::<NdArray>(mode, steps),
    }
}
