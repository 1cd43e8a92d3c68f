"""Each step leaves a tensor in a reference cycle. Usage: cycles.py broken|periodic|freed STEPS.

The tensor lives in OpenCL's shared virtual memory, so that it counts against a device limit.
"""

import ctypes
import gc
import sys
import time
import weakref

import torch
from training import make_step

BYTES = 8 << 20
ALL_DEVICES, READ_WRITE = 0xFFFFFFFF, 1

cl = ctypes.CDLL("libOpenCL.so.1")
cl.clCreateContext.restype = cl.clSVMAlloc.restype = ctypes.c_void_p


def open_device() -> ctypes.c_void_p:
    platform, device = ctypes.c_void_p(), ctypes.c_void_p()
    cl.clGetPlatformIDs(1, ctypes.byref(platform), None)
    cl.clGetDeviceIDs(platform, ctypes.c_ulong(ALL_DEVICES), 1, ctypes.byref(device), None)
    return ctypes.c_void_p(cl.clCreateContext(None, 1, ctypes.byref(device), None, None, None))


class Batch:
    def __init__(self, context: ctypes.c_void_p) -> None:
        address = cl.clSVMAlloc(context, ctypes.c_ulong(READ_WRITE), ctypes.c_size_t(BYTES), 0)
        if not address:
            raise MemoryError("the device is full")
        memory = (ctypes.c_byte * BYTES).from_address(address)
        weakref.finalize(memory, cl.clSVMFree, context, ctypes.c_void_p(address))
        self.features = torch.frombuffer(memory, dtype=torch.float32).fill_(1)
        self.itself: Batch | None = self


def main(form: str, steps: int) -> None:
    context = open_device()
    step = make_step("conv")
    start = time.monotonic()
    for number in range(1, steps + 1):
        batch = Batch(context)
        step()
        if form == "freed":
            batch.itself = None
        elif form == "periodic" and number % 10 == 0:
            gc.collect()
    print("took", time.monotonic() - start, "s")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
