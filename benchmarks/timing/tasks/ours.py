"""Our side of the rows that a command line cannot time."""

import importlib
import pkgutil
import platform
import re
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch.profiler import profile

import dgtta
from dgtta.errors import Cancelled
from dgtta.imaging.volume import Volume
from dgtta.inference.prepare import prepare
from dgtta.inference.restore import paint
from dgtta.models.description import Part, Preparation, Unchanged, UNetSpec
from dgtta.models.network import Network
from dgtta.progress import Reporter
from timing.tasks import timed

_CONVOLUTION = "aten::.*convolution|_OneDnnConvolution"  # ours includes Winograd's transforms


def warm_up():
    """Import everything once, and describe the machine."""
    for module in pkgutil.walk_packages(dgtta.__path__, "dgtta."):
        with suppress(ImportError):  # It needs an extra.
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).step()  # It imports more on first use.
    processors = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    names = [line.partition(": ")[2] for line in processors if line.startswith("model name")]
    return {
        "cpu": f"{names[0] if names else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})",
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "versions": f"dgtta {dgtta.__version__}, torch {torch.__version__}, Python {platform.python_version()}",
    }


def segment(scan, output, model, **settings):
    """What `dgtta segment` does. Gives the peak GPU memory in GiB, if one was used."""
    dgtta.segment(scan, output, model=model, settings=dgtta.Settings(**settings))
    return torch.cuda.max_memory_allocated() / 2**30 if settings["device"] == "cuda" else None


def floor(scan, model, **settings):
    """The seconds of a segmentation in a started process, and those of its convolutions alone."""
    settings, segment = dgtta.Settings(device="cpu", **settings), dgtta.segment
    with profile() as profiler:
        seconds = timed(lambda: segment(scan, model=model, settings=settings))
    return {"seconds": seconds, "convolutions": _convolution_seconds(profiler)}


def paper_patch(scan, model, patches):
    """The mean seconds of one patch of the paper's recipe, after the first, and those of a patch's convolutions."""
    forward, profiler, starts, views = Network.forward, profile(), [], []

    def clocked(network, x, *arguments, **options):
        if torch.is_grad_enabled():
            if len(views) % 2 == 0:  # A patch is two views.
                starts.append(time.perf_counter())
                if len(starts) == patches + 2:
                    profiler.start()
                elif len(starts) == patches + 3:
                    profiler.stop()
                    raise Cancelled
            views.extend([x.shape[2:]] * len(x))
        return forward(network, x, *arguments, **options)

    Network.forward = clocked
    with suppress(Cancelled):
        dgtta.segment(scan, model=model, settings=dgtta.Settings(adapt="paper", device="cpu"))
    seconds = (starts[patches + 1] - starts[1]) / patches
    return {"seconds": seconds, "convolutions": _convolution_seconds(profiler), "size": list(views[-1])}


def _convolution_seconds(profiler):
    """Convolutions call one another, so this is the time that they cover. Raw events are far quicker to go through."""
    events = profiler.profiler.kineto_results.events()
    covered = until = 0
    for start, end in sorted((e.start_ns(), e.end_ns()) for e in events if re.match(_CONVOLUTION, e.name())):
        covered, until = covered + max(0, end - max(start, until)), max(until, end)
    return covered / 1e9


def export(classes, shape, spacing):
    """Seconds to turn half-precision logits at 1.5 mm into a label map of the shape. Each class is a ball."""
    preparation = Preparation(
        axes="RAS", spacing=(1.5,) * 3, normalisation=Unchanged(), resampling="nnunet", field="scan"
    )
    unused = UNetSpec(widths=(), kernels=(), strides=(), encoder_depths=(), decoder_depths=())
    part = Part(network=unused, preparation=preparation, patch=(1, 1, 1), outputs=tuple(range(classes)))
    scan = Volume(np.random.default_rng(0).integers(1, 256, shape, np.uint8), np.diag([*spacing, 1]))
    prepared = prepare(scan, preparation, torch.device("cpu"), Reporter())

    centres = torch.rand(3, classes, generator=torch.Generator().manual_seed(0))
    squares = [
        (torch.linspace(0, 1, n)[:, None] - centre) ** 2 for n, centre in zip(prepared.size, centres, strict=True)
    ]
    logits = torch.empty(*prepared.size, classes, dtype=torch.float16)
    plane = 10 - 1000 * (squares[1][:, None] + squares[2])  # A ball's radius is a tenth of the field of view.
    for row, square in zip(logits, squares[0], strict=True):
        row.copy_(plane - 1000 * square)[..., 0] = 0

    def restore():
        segmentation = scan.with_array(np.zeros(shape, np.uint8))
        paint(segmentation, logits.movedim(-1, 0)[None], prepared, part, part.outputs, Reporter())

    return timed(restore)
