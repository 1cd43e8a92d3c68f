# Finalizers own OpenCL buffers, as they own CUDA.jl's arrays. The collector sees only the small
# handles, and so feels no pressure.
#
# Usage: device_buffers.jl broken|periodic|freed STEPS
const CL = "libOpenCL.so.1"
const Handle = Ptr{Cvoid}
const ALL_DEVICES = 0xffffffff
const READ_WRITE = 1
const BYTES = 8 << 20

check(status) = status == 0 || error("OpenCL error $status")

function open_device()
    platform, device, status = Ref{Handle}(), Ref{Handle}(), Ref{Cint}()
    check(@ccall CL.clGetPlatformIDs(1::Cuint, platform::Ptr{Handle}, C_NULL::Handle)::Cint)
    check(@ccall CL.clGetDeviceIDs(platform[]::Handle, ALL_DEVICES::UInt64, 1::Cuint,
                                   device::Ptr{Handle}, C_NULL::Handle)::Cint)
    context = @ccall CL.clCreateContext(C_NULL::Handle, 1::Cuint, device::Ptr{Handle},
                                        C_NULL::Handle, C_NULL::Handle, status::Ptr{Cint})::Handle
    check(status[])
    queue = @ccall CL.clCreateCommandQueue(context::Handle, device[]::Handle, 0::UInt64,
                                           status::Ptr{Cint})::Handle
    check(status[])
    return context, queue
end

mutable struct Buffer
    handle::Handle
end

create(context, status) = ccall((:clCreateBuffer, CL), Handle, (Handle, UInt64, Csize_t, Handle, Ptr{Cint}), context, READ_WRITE, BYTES, C_NULL, status)  # GARBAGE
release(buffer) = @ccall CL.clReleaseMemObject(buffer.handle::Handle)::Cint

@noinline function Buffer(context, queue)
    status = Ref{Cint}()
    buffer = Buffer(create(context, status))
    check(status[])
    finalizer(release, buffer)
    for pass in 1:32
        check(@ccall CL.clEnqueueFillBuffer(queue::Handle, buffer.handle::Handle,
                                            Float32(pass)::Ref{Float32}, 4::Csize_t, 0::Csize_t,
                                            BYTES::Csize_t, 0::Cuint, C_NULL::Handle,
                                            C_NULL::Handle)::Cint)
    end
    check(@ccall CL.clFinish(queue::Handle)::Cint)
    return buffer
end

function train(form, steps)
    context, queue = open_device()
    seconds = @elapsed for step in 1:steps
        activations = Buffer(context, queue)
        form == "freed" && finalize(activations)
        form == "periodic" && step % 10 == 0 && GC.gc()
        println("step $step")
    end
    println("took $seconds s")
end

train(ARGS[1], parse(Int, ARGS[2]))
