"""mpirna's PairHMM, which stock GATK loads in place of Intel's: when it may serve, and how it reaches a JVM."""

import os
import re
import sysconfig
import zipfile
from collections.abc import Sequence
from pathlib import Path

from mpirna.tools.gatk.arguments import sets_option

LIBRARY = Path(__file__).with_name(f"library{sysconfig.get_config_var('EXT_SUFFIX')}")
TESTED_GATK_VERSIONS = ("4.5.0.0", "4.6.2.0")

# GATK loads a native PairHMM only if libgkl_utils says that the CPU has AVX, so our library serves as that one too.
_RESOURCES = ("com/intel/gkl/native/libgkl_pairhmm_omp.so", "com/intel/gkl/native/libgkl_utils.so")
_JAR_NAME = "pairhmm.jar"
# With a fixed time, an archive of classes that a JVM was given stays valid for each new copy of the jar.
_JAR_TIME = 10**9

_OPTIONS_THAT_RULE_OURS_OUT = (
    # These move the cap, or the likelihood under which a read is dropped.
    "phred-scaled-global-read-mismapping-rate",
    "disable-symmetric-hmm-normalizing",
    "expected-mismatch-rate-for-read-disqualification",
    "enable-dynamic-read-disqualification-for-genotyping",
    "dynamic-read-disqualification-threshold",
    "dragen-mode",
    "dragen-378-concordance-mode",
    # These change the model, or use its likelihoods in other ways.
    "pair-hmm-gap-continuation-penalty",
    "dragstr-params-path",
    "apply-bqd",
    "apply-frd",
    "likelihood-calculation-engine",
    "flow-mode",
    "flow-filter-alleles",
    "use-flow-aligner-for-stepwise-hc-filtering",
    "use-pdhmm",
    # These ask for one of GATK's implementations, or for likelihoods before the cap.
    "pair-hmm-implementation",
    "pairHMM",
    "native-pair-hmm-use-double-precision",
    "pair-hmm-results-file",
    "alm-path",
    "debug-genotyper-output",
)


def why_ours_cannot_serve(gatk_version: str, haplotypecaller_arguments: Sequence[str]) -> str:
    """Return why mpirna's PairHMM cannot be used, in words for the user, or an empty string if it can.

    Ours skips likelihoods that are too small to matter, and only a tested GATK's default settings say which those are.
    """
    option = sets_option(haplotypecaller_arguments, " ".join(_OPTIONS_THAT_RULE_OURS_OUT))
    if option:
        return f"--haplotypecaller-args sets {option}"
    if gatk_version not in TESTED_GATK_VERSIONS:
        return f"it is tested with GATK {' and '.join(TESTED_GATK_VERSIONS)}, and this is {gatk_version}"
    return ""


def offer_to_jvm(folder: Path, library: Path = LIBRARY) -> str:
    """Write a jar with the library, and return the option with which a JVM that runs in `folder` finds it first."""
    jar = folder / _JAR_NAME
    with zipfile.ZipFile(jar, "w") as archive:
        for resource in _RESOURCES:
            archive.writestr(resource, library.read_bytes())
    os.utime(jar, (_JAR_TIME, _JAR_TIME))
    return f"-Xbootclasspath/a:{_JAR_NAME}"


def implementation_in(log: str) -> str:
    """Return the PairHMM that a run of HaplotypeCaller used, by the name that run.json gives it."""
    ours = re.search(r"Using mpirna's PairHMM, in its (\S+) form", log)
    if ours:
        return f"mpirna {ours[1]}"
    if re.search(r"Using the .*AVX-accelerated native PairHMM", log):
        return "AVX"
    # With a lower --verbosity, GATK does not say which of its own it took.
    return "Java" if re.search("(slower|Java) [A-Z_]+ implementation", log) else "GATK"


def is_ours(implementation: str) -> bool:
    """Tell whether a name from `implementation_in` is that of mpirna's PairHMM."""
    return implementation.startswith("mpirna")
