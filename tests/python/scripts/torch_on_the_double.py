"""Once imported, this stands in for torch's devices, allocator and streams, on the GPU double."""

import ctypes
import os
import sys
import types

cuda = ctypes.CDLL(os.environ["RIFFLE_LIBRARY"])
DEVICE_TO_HOST, NON_BLOCKING = 2, 1


def created(function, *arguments):
    made = ctypes.c_void_p()
    assert function(ctypes.byref(made), *arguments) == 0
    return made


class Cuda:
    has_started, stream = False, ctypes.c_void_p()

    def is_initialized():
        return Cuda.has_started

    def set_device(number):
        Cuda.has_started = True
        assert cuda.cudaSetDevice(number) == 0

    def current_device():
        Cuda.has_started = True
        return created(cuda.cudaGetDevice).value or 0

    def use_new_stream():
        Cuda.stream = created(cuda.cudaStreamCreateWithFlags, NON_BLOCKING)


class Tensor:
    def __init__(self, shape, dtype, device):
        Cuda.has_started = True
        self.shape, self.dtype, self.device = shape, dtype, device
        self.host = (ctypes.c_int64 * (shape[0] * shape[1]))()
        self.memory = created(cuda.cudaMalloc, ctypes.c_size_t(ctypes.sizeof(self.host)))

    def data_ptr(self):
        return self.memory.value

    def tolist(self):
        """On the current stream. The double aborts if that does not follow the write."""
        size, stream = ctypes.c_size_t(ctypes.sizeof(self.host)), Cuda.stream
        assert cuda.cudaMemcpyAsync(self.host, self.memory, size, DEVICE_TO_HOST, stream) == 0
        assert cuda.cudaStreamSynchronize(stream) == 0
        return list(self.host)


sys.modules["torch"] = types.SimpleNamespace(
    Tensor=Tensor,
    int64="int64",
    empty=Tensor,
    empty_like=lambda model: Tensor(model.shape, model.dtype, model.device),
    utils=types.SimpleNamespace(data=types.SimpleNamespace(IterableDataset=object)),
    cuda=Cuda,
    _C=types.SimpleNamespace(_cuda_getCurrentRawStream=lambda gpu: Cuda.stream.value),
)
