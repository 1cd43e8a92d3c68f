"""
A pool of host or CUDA memory, with Julia's collector on its ladder. `include` this file from where
ebbline is installed; it finds the library from there, or else on the loader's path.
"""
module EbblinePool

export Pool, Block, PoolError, allocate, free!, keep!, scope, step_scope, reclaim, retry_reclaim
export record_stream!, retire_stream!, stats

const LIBRARY = let beside = normpath(@__DIR__, "..", "..", "lib", "libebbline-pool.so")
    isfile(beside) ? beside : "libebbline-pool.so"
end

const NO_SCOPE = UInt64(1)
const DETACHED, STEP = 1, 2

"`status` is an `ebbline_pool_status`. When memory is short, `message` says who holds it."
struct PoolError <: Exception
    status::Cint
    message::String
end
Base.showerror(io::IO, error::PoolError) = print(io, "PoolError: ", error.message)

function check(status)
    status == 0 && return nothing
    throw(PoolError(status, unsafe_string(@ccall LIBRARY.ebbline_pool_error()::Cstring)))
end

struct Options
    struct_size::Csize_t
    name::Ptr{UInt8}
    soft_limit::UInt64
    hard_limit::UInt64
    headroom::UInt64
    retention::UInt32
    idle_steps::UInt32
    collector::Ptr{Cvoid}
    collector_context::Ptr{Cvoid}
    collection_budget::Float64
    flags::UInt64
end

struct Request
    struct_size::Csize_t
    alignment::UInt64
    stream::Ptr{Cvoid}
    scope::UInt64
    label::UInt32
    flags::UInt32
end

struct Description
    handle::UInt64
    address::Ptr{Cvoid}
    size::UInt64
    memory::UInt64
    offset::UInt64
end

const STATS = (
    :used, :pending, :reserved, :peak_used, :peak_reserved, :blocks, :streams, :allocations,
    :failures, :steps, :growths, :releases, :fences, :young_collections, :full_collections,
    :collection_ns,
)

mutable struct Pool
    native::Ptr{Cvoid}
    # Its own and one for each block, since finalizers run in any order.
    @atomic references::Int
    const lock::Threads.SpinLock  # for the two below; it neither yields nor lets finalizers run
    const blocks::Vector{Pair{UInt64,WeakRef}}
    next_sweep::Int
end

mutable struct Block{T}
    const pool::Pool
    const handle::UInt64
    const length::Int
end

try_free(pool::Pool, handle) =
    @ccall LIBRARY.ebbline_pool_free(pool::Ptr{Cvoid}, handle::UInt64)::Cint

# Their finalizers would free these too, but perhaps on another thread, and too late for a request.
function free_collected(pool::Pool)
    Base.@lock pool.lock begin
        filter!(pool.blocks) do (handle, block)
            is_collected = block.value === nothing
            is_collected && try_free(pool, handle)
            return !is_collected
        end
        pool.next_sweep = 2 * length(pool.blocks) + 1000
    end
end

function run_collector(context::Ptr{Cvoid}, depth::Cint)
    # An exception must not unwind through the pool.
    try
        GC.gc(depth == 1)
        free_collected(unsafe_pointer_to_objref(context)::Pool)
    catch
    end
    return nothing
end

function drop_reference(pool::Pool)
    if (@atomic pool.references -= 1) == 0
        @ccall LIBRARY.ebbline_pool_destroy(pool.native::Ptr{Cvoid})::Cvoid
    end
end

Base.unsafe_convert(::Type{Ptr{Cvoid}}, pool::Pool) = pool.native

function natural(value, what)
    value >= 0 || throw(ArgumentError("$what is negative: $value"))
    return value
end

"""
    Pool(; device, name, soft_limit, hard_limit, headroom, idle_steps, collect, collection_budget)

Host memory, or that of the CUDA `device`. Memory that has been idle for `idle_steps` steps is
released: with 0 at once, and by default never.
"""
function Pool(;
    device::Union{Integer,Nothing} = nothing, name::String = "", soft_limit::Integer = 0,
    hard_limit::Integer = 0, headroom::Integer = 0, idle_steps::Union{Integer,Nothing} = nothing,
    collect::Bool = true, collection_budget::Real = 0.05, oversubscribe::Bool = false,
)
    pool = Pool(C_NULL, 1, Threads.SpinLock(), [], 0)
    options = Options(
        sizeof(Options), pointer(name), natural(soft_limit, "soft_limit"),
        natural(hard_limit, "hard_limit"), natural(headroom, "headroom"),
        idle_steps === nothing ? 0 : idle_steps > 0 ? 1 : 2,
        natural(something(idle_steps, 0), "idle_steps"),
        collect ? @cfunction(run_collector, Cvoid, (Ptr{Cvoid}, Cint)) : C_NULL,
        pointer_from_objref(pool), collection_budget == 0 ? -1 : collection_budget, oversubscribe,
    )
    native = Ref{Ptr{Cvoid}}()
    GC.@preserve name if device === nothing
        check(@ccall LIBRARY.ebbline_pool_create_host(
            options::Ref{Options}, native::Ref{Ptr{Cvoid}})::Cint)
    else
        check(@ccall LIBRARY.ebbline_pool_create_cuda(
            device::Cint, 0::UInt64, options::Ref{Options}, native::Ref{Ptr{Cvoid}})::Cint)
    end
    pool.native = native[]
    return finalizer(drop_reference, pool)
end

# A task moves between threads, so the current scope is kept here and not in the library.
scope_key(pool::Pool) = (:ebbline_scope, UInt(pool.native))
current_scope(pool::Pool)::UInt64 = get(task_local_storage(), scope_key(pool), NO_SCOPE)

function finalize_block(block::Block)
    try_free(block.pool, block.handle)
    drop_reference(block.pool)
end

"""
    allocate(pool, T, length; stream)

Memory for `length` values. It ends with the task's scope, with `free!`, or once it is collected.
"""
function allocate(pool::Pool, ::Type{T}, length::Integer; stream = C_NULL) where {T}
    isbitstype(T) || throw(ArgumentError("$T is not plain data"))
    size = Base.checked_mul(UInt64(sizeof(T)), UInt64(natural(length, "the length")))
    request = Request(sizeof(Request), 0, stream, current_scope(pool), 0, 0)
    taken = Ref{Description}()
    check(@ccall LIBRARY.ebbline_pool_allocate(
        pool::Ptr{Cvoid}, size::UInt64, request::Ref{Request}, taken::Ref{Description})::Cint)
    @atomic pool.references += 1
    block = finalizer(finalize_block, Block{T}(pool, taken[].handle, length))
    entry = block.handle => WeakRef(block)
    is_due = Base.@lock pool.lock Base.length(push!(pool.blocks, entry)) > pool.next_sweep
    is_due && free_collected(pool)
    return block
end

Base.length(block::Block) = block.length

"Throws if the block has ended. Use the result inside `GC.@preserve block`."
function Base.pointer(block::Block{T}) where {T}
    live = Ref{Description}()
    check(@ccall LIBRARY.ebbline_pool_get(
        block.pool::Ptr{Cvoid}, block.handle::UInt64, live::Ref{Description})::Cint)
    return Ptr{T}(live[].address)
end
Base.unsafe_convert(::Type{Ptr{T}}, block::Block{T}) where {T} = pointer(block)

free!(block::Block) = GC.@preserve block check(try_free(block.pool, block.handle))

"Takes the block out of its scope, or moves it to the one that `scope` passed to its function."
function keep!(block::Block, scope::UInt64 = NO_SCOPE)
    check(@ccall LIBRARY.ebbline_pool_keep(
        block.pool::Ptr{Cvoid}, block.handle::UInt64, scope::UInt64)::Cint)
    return block
end

"The block is also used on that CUstream, so its free must wait for that one too."
record_stream!(block::Block, stream) = GC.@preserve block check(
    @ccall LIBRARY.ebbline_pool_record_stream(
        block.pool::Ptr{Cvoid}, block.handle::UInt64, stream::Ptr{Cvoid})::Cint)

"Waits for a CUstream and forgets it. Call this before destroying one."
retire_stream!(pool::Pool, stream) =
    check(@ccall LIBRARY.ebbline_pool_retire_stream(pool::Ptr{Cvoid}, stream::Ptr{Cvoid})::Cint)

function within_scope(body, pool::Pool, name, flags)
    opened = Ref{UInt64}()
    check(@ccall LIBRARY.ebbline_pool_open_scope(
        pool::Ptr{Cvoid}, name::Cstring, flags::UInt32, opened::Ref{UInt64})::Cint)
    try
        return task_local_storage(() -> body(opened[]), scope_key(pool), opened[])
    finally
        check(@ccall LIBRARY.ebbline_pool_close_scope(pool::Ptr{Cvoid}, opened[]::UInt64)::Cint)
    end
end

"`scope(pool) do s ... end`: what this task allocates inside ends with it, unless it is kept."
scope(body, pool::Pool, name::String = "") = within_scope(body, pool, name, DETACHED)

"A `scope` whose end is the end of a step."
step_scope(body, pool::Pool) = within_scope(body, pool, "step", DETACHED | STEP)

"Returns idle memory to the driver, after a full collection if asked, and tells how much."
function reclaim(pool::Pool; garbage::Bool = false)
    released = Ref{UInt64}()
    check(@ccall LIBRARY.ebbline_pool_reclaim(
        pool::Ptr{Cvoid}, garbage::UInt32, released::Ref{UInt64})::Cint)
    return Int(released[])
end

"Repeats a call whose result `lacked_memory` after a reclaim, and again after a collection."
function retry_reclaim(call, pool::Pool, lacked_memory)
    result = call()
    for garbage in (false, true)
        lacked_memory(result) || break
        reclaim(pool; garbage)
        result = call()
    end
    return result
end

function stats(pool::Pool)
    fields = zeros(Int, length(STATS) + 1)
    fields[1] = sizeof(fields)
    check(@ccall LIBRARY.ebbline_pool_get_stats(pool::Ptr{Cvoid}, fields::Ptr{Int})::Cint)
    return NamedTuple{STATS}(fields[2:end])
end

end
