"""Marks for the tests that cannot hold on a GPU."""

import pytest
import torch

_HAS_GPU = torch.cuda.device_count() > 0

in_float32 = pytest.mark.skipif(_HAS_GPU, reason="it compares with exact float32")
in_cpu_batches = pytest.mark.skipif(_HAS_GPU, reason="it counts on the sizes of a CPU's batches")
on_two_devices = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="it needs a second GPU")
