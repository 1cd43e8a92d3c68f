# julia training.jl WHERE_EBBLINE_IS_INSTALLED
include(joinpath(abspath(ARGS[1]), "share", "ebbline", "EbblinePool.jl"))
using .EbblinePool

pool = Pool(hard_limit = 128 << 20)

# Julia sees only a few bytes of each block. The pool calls its collector in time.
for step in 1:200
    batch = allocate(pool, Float32, 2 << 20)
    GC.@preserve batch fill!(unsafe_wrap(Array, pointer(batch), length(batch)), step)
end
println("1600 MiB of garbage went through ", stats(pool).peak_reserved >> 20, " MiB")

# A scope needs no collector.
best = step_scope(pool) do _
    allocate(pool, Float32, 2 << 20)
    keep!(allocate(pool, Float32, 10))
end
println("kept ", length(best), " values at ", pointer(best))
