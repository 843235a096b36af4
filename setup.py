"""Compiles the Cython kernels and the C libraries. The package's metadata is in setup.cfg."""

import os
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

CORES = min(len(os.sched_getaffinity(0)), 8)


def kernels() -> list[Extension]:
    # An editable install would compile them all every time. bin/setup compiles those that changed, beside pip.
    if os.environ.get("MPIRNA_SKIP_KERNELS"):
        return []
    # Python's own flags ask for debug information, which is slow to make. CFLAGS=-g brings it back.
    flags = [] if "-g" in os.environ.get("CFLAGS", "").split() else ["-g0"]
    preloaded = Extension("mpirna.tools.node.aligned_shmat", ["mpirna/tools/node/aligned_shmat.c"])
    pairhmm = Extension(
        "mpirna.tools.gatk.pairhmm.library",
        sorted(glob("mpirna/tools/gatk/pairhmm/*.c")),
        depends=sorted(glob("mpirna/tools/gatk/pairhmm/*.h")),
        # A fused multiply-add rounds differently, so results would depend on the CPU.
        extra_compile_args=[*flags, "-O3", "-ffp-contract=off", "-fno-fast-math"],
        libraries=["m"],
    )
    cython = cythonize(Extension("*", ["mpirna/**/*.pyx"], extra_compile_args=flags), nthreads=CORES)
    return [*cython, preloaded, pairhmm]


if __name__ == "__main__":
    setup(ext_modules=kernels(), options={"build_ext": {"parallel": CORES}})
