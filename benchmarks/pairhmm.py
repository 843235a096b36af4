"""Time mpirna's PairHMM and Intel's on one core, on all that GATK passes them while it calls a workload."""

import argparse
import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import jpype
import numpy as np

from benchmarks.measure import AS_ROOT
from benchmarks.workloads import MPIRNA, NAMES, Workload, made_once, prepare_workload
from mpirna.tools.gatk import pairhmm
from mpirna.tools.gatk.program import GatkProgram
from mpirna.tools.launcher import Launcher

READ_FIELDS = ("readBases", "readQuals", "insertionGOP", "deletionGOP", "overallGCP")
BINDINGS = "org.broadinstitute.gatk.nativebindings.pairhmm"
GATK_CAP = 4.5
"""GATK raises a read's log10 likelihoods to at most this far below its best one."""
GATK_DROPS_BELOW = -8
"""GATK drops a read whose best log10 likelihood is below this."""


def record(workload: Workload, folder: Path) -> None:
    """Call the workload, with a PairHMM that writes its inputs into `folder`."""
    sources = pairhmm.LIBRARY.parent
    recorder = folder / "recorder.so"
    flags = ["-O3", "-ffp-contract=off", "-shared", "-fPIC", "-Wl,--wrap=pairhmm_score", f"-I{sources}"]
    recorder_source = Path(__file__).with_name("pairhmm_recorder.c")
    subprocess.run(["cc", *flags, recorder_source, *sources.glob("*.c"), "-lm", "-o", recorder], check=True)
    pairhmm.offer_to_jvm(folder, recorder)
    jar = next(folder.glob("*.jar"))
    variables = {"RECORD_IN": str(folder), "MPIRNA_JAVA_OPTIONS": f"-Xbootclasspath/a:{jar}"}
    # With --pairhmm gatk, mpirna's own jar does not come before the recorder's.
    command = ["mpirun", "-np", 2, *MPIRNA, "call", *workload.reference, *workload.inputs, "--pairhmm", "gatk"]
    command += ["--out", folder / "out"]
    subprocess.run(list(map(str, command)), env=os.environ | AS_ROOT | variables, check=True, capture_output=True)


def regions_in(folder: Path) -> Iterator[tuple[list[bytes], list[list[bytes]]]]:
    """Yield each region's haplotypes, and the five arrays of each of its reads.

    The files' format is described in pairhmm_recorder.c.
    """
    for path in sorted(folder.glob("*.regions")):
        with path.open("rb") as file:

            def read_number() -> int:
                return int.from_bytes(file.read(4), "little")

            def read_arrays(count: int) -> list[bytes]:
                length = read_number()
                return [file.read(length) for _ in range(count)]

            while haplotype_count := read_number():
                read_count = read_number()
                haplotypes = [read_arrays(1)[0] for _ in range(haplotype_count)]
                reads = [read_arrays(len(READ_FIELDS)) for _ in range(read_count)]
                yield haplotypes, reads


def holders(class_name: str, fields: tuple[str, ...], rows: list[list[bytes]]) -> object:
    """Return a Java array with an object of GATK's class for each row, whose values go into these fields."""
    holder_class = jpype.JClass(f"{BINDINGS}.{class_name}")
    array = holder_class[len(rows)]
    for index, row in enumerate(rows):
        holder = holder_class()
        for field, values in zip(fields, row, strict=True):
            setattr(holder, field, values)
        array[index] = holder
    return array


def replay(folder: Path, is_ours: bool) -> tuple[float, list[np.ndarray]]:
    """Return the seconds spent in the PairHMM as GATK calls it, and the likelihoods. It starts this process's JVM."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.chdir(folder)
    with closing(Launcher()) as launcher:
        program = GatkProgram.find(None, None, launcher)
    options = [pairhmm.offer_to_jvm(folder)] if is_ours else []
    jpype.startJVM(str(program.java.library), *options, classpath=program.class_path)
    hmm = jpype.JClass("com.intel.gkl.pairhmm.IntelPairHmmOMP")()
    if not hmm.load(None):
        raise SystemExit("The PairHMM does not load on this machine.")
    arguments = jpype.JClass(f"{BINDINGS}.PairHMMNativeArguments")()
    arguments.maxNumberOfThreads = 1
    hmm.initialize(arguments)

    seconds = 0.0
    likelihoods = []
    for haplotypes, reads in regions_in(folder):
        java_haplotypes = holders("HaplotypeDataHolder", ("haplotypeBases",), [[bases] for bases in haplotypes])
        java_reads = holders("ReadDataHolder", READ_FIELDS, reads)
        results = jpype.JDouble[len(reads) * len(haplotypes)]
        started = time.thread_time()
        hmm.computeLikelihoods(java_reads, java_haplotypes, results)
        seconds += time.thread_time() - started
        likelihoods.append(np.array(results).reshape(len(reads), len(haplotypes)))
    return seconds, likelihoods


def replay_in_new_process(folder: Path, is_ours: bool) -> tuple[float, list[np.ndarray]]:
    """Run `replay` in a child process, since a process can start a JVM only once."""
    with ProcessPoolExecutor(1) as process:
        return process.submit(replay, folder, is_ours).result()


def largest_difference(intels: np.ndarray, ours: np.ndarray) -> float:
    """Return the largest difference between the likelihoods that GATK would use, after its cap."""

    def capped(likelihoods: np.ndarray) -> np.ndarray:
        return np.maximum(likelihoods, likelihoods.max(axis=1, keepdims=True) - GATK_CAP)

    is_used = intels.max(axis=1) >= GATK_DROPS_BELOW
    return np.abs(capped(intels) - capped(ours))[is_used].max(initial=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs")
    parser.add_argument("workloads", nargs="*", default=["tenth-of-genes", "airway"], help=f"of {NAMES}")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    work = options.work.absolute()
    for name in options.workloads:
        workload = prepare_workload(name, options.data, work)
        folder = made_once(work / f"{name}-pairhmm", partial(record, workload))
        intel_seconds, intels = replay_in_new_process(folder, is_ours=False)
        our_seconds, ours = replay_in_new_process(folder, is_ours=True)
        reads = sum(map(len, ours))
        haplotypes_per_read = sum(region.size for region in ours) / reads
        difference = max(map(largest_difference, intels, ours))
        print(
            f"{name}: {reads:,} reads on {haplotypes_per_read:.0f} haplotypes each. "
            f"Intel's {intel_seconds:.2f} s, mpirna's {our_seconds:.2f} s: {intel_seconds / our_seconds:.1f} times as "
            f"fast. Used likelihoods differ by at most {difference:.1e} in log10.",
            flush=True,
        )


if __name__ == "__main__":
    main()
