# Usage: training.jl STEPS REQUEST_FD REPLY_FD. Takes STEPS steps for each byte that it reads.
using LinearAlgebra

function step(weights)
    outputs = [randn(Float32, 64, 64)]
    for layer in weights
        push!(outputs, max.(layer * outputs[end], 0))
    end
    gradient = outputs[end]
    for (layer, input) in zip(reverse(weights), reverse(outputs[1:end-1]))
        layer .-= 1f-9 .* (gradient * input')
        gradient = layer' * gradient
    end
end

function main(steps, requests, replies)
    BLAS.set_num_threads(1)
    weights = [randn(Float32, 64, 64) / 8 for _ in 1:6]
    foreach(_ -> step(weights), 1:2000)
    println(replies, getpid())
    flush(replies)
    while !eof(requests)
        read(requests, UInt8)
        foreach(_ -> step(weights), 1:steps)
        println(replies)
        flush(replies)
    end
end

steps, requests, replies = parse.(Int, ARGS)
main(steps, fdio(requests), fdio(replies))
