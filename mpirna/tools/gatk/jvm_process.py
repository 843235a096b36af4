"""A JVM that stays alive and runs one GATK or Picard tool after another.

Each line of standard input is a tool's command as JSON. Each line of standard output answers one with
1 for success or 0 for failure. All that the tools print goes to standard error.
"""

import gc
import json
import os
import sys
from typing import Any

import jpype

# GATK's own entry point searches the class path for its tools on every call.
_TOOLS = {
    "ApplyBQSR": "tools.walkers.bqsr.ApplyBQSR",
    "BaseRecalibrator": "tools.walkers.bqsr.BaseRecalibrator",
    "CombineGVCFs": "tools.walkers.CombineGVCFs",
    "GatherBQSRReports": "tools.walkers.bqsr.GatherBQSRReports",
    "GenotypeGVCFs": "tools.walkers.GenotypeGVCFs",
    "HaplotypeCaller": "tools.walkers.haplotypecaller.HaplotypeCaller",
    "IndexFeatureFile": "tools.IndexFeatureFile",
    "SplitNCigarReads": "tools.walkers.rnaseq.SplitNCigarReads",
    "VariantFiltration": "tools.walkers.filters.VariantFiltration",
}


def _gatk_class(name: str) -> Any:
    return jpype.JClass(f"org.broadinstitute.hellbender.{name}")


def run_tool(tool: str, *arguments: str) -> bool:
    # With the generator reset, a task's result does not depend on the tasks before it.
    _gatk_class("utils.Utils").resetRandomGenerator()
    try:
        if tool in _TOOLS:
            _gatk_class(_TOOLS[tool])().instanceMain(arguments)
        else:
            _gatk_class("Main")().instanceMain([tool, *arguments])
    except jpype.JException as error:
        print(error.stacktrace(), file=sys.stderr, flush=True)
        return False
    if tool == "CombineGVCFs":  # It had half a megabyte of buffer for each sample.
        jpype.JClass("java.lang.System").gc()
    return True


def main() -> None:
    library, class_path, *options = sys.argv[1:]
    answers = os.dup(1)
    os.dup2(2, 1)
    try:
        jpype.startJVM(library, *options, classpath=class_path.split(os.pathsep), interrupt=False)
    except (RuntimeError, OSError) as error:
        sys.exit(str(error))
    # Main's initialiser fixes the locale and the argument syntax, and the configuration sets htsjdk's defaults.
    _gatk_class("Main")()
    configuration = _gatk_class("utils.config.ConfigFactory").getInstance()
    configuration.initializeConfigurationsFromCommandLineArgs([], "--gatk-config-file")
    # JPype has Python collect its garbage each time that Java does, which is quick only if it skips what is here now.
    gc.freeze()
    for line in sys.stdin:
        os.write(answers, b"%d\n" % run_tool(*json.loads(line)))


if __name__ == "__main__":
    main()
