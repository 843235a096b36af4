"""Most of the tests' time would go into starting JVMs. An archive of GATK's classes cuts a start to a third."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import closing

from mpirna.simulation.made_up_alignments import write_made_up_sample
from mpirna.tools.gatk import pairhmm
from mpirna.tools.gatk.program import GatkProgram
from mpirna.tools.launcher import Launcher
from tests.once import made_once, name_for

# The runs are short, and the JVM's slower compiler would not repay its time.
OPTIONS = "-XX:TieredStopAtLevel=1 -Xlog:cds=off"
_TOOLS = [
    "MarkDuplicates -I reads.bam -O marked.bam -M metrics",
    "SplitNCigarReads -R genome.fa -I reads.bam -O split.bam",
    "HaplotypeCaller -R genome.fa -I reads.bam -L all.bed -ERC GVCF -O g.vcf.gz",
    "CombineGVCFs -R genome.fa -V g.vcf.gz -O combined.vcf",
    "GenotypeGVCFs -R genome.fa -V combined.vcf -O calls.vcf",
    "IndexFeatureFile -I calls.vcf",
    "VariantFiltration -R genome.fa -V calls.vcf -O filtered.vcf --filter-name QD --filter QD<2.0",
    "BaseRecalibrator -R genome.fa -I reads.bam --known-sites calls.vcf -O table",
    "ApplyBQSR -I reads.bam --bqsr-recal-file table -O recalibrated.bam",
]


def quick_gatk(cache):
    """Return the stock `gatk` command, the options with which it starts quickly, and those for mpirna's JVMs."""
    with closing(Launcher()) as launcher:
        program = GatkProgram.find(None, None, launcher)
    if not program.java:
        return program.path, OPTIONS, OPTIONS
    java, class_path = program.java.library.parents[2] / "bin/java", os.pathsep.join(map(str, program.class_path))

    def fill(folder):
        write_made_up_sample(folder / "sample")
        jvm = [
            sys.executable,
            "-m",
            "mpirna.tools.gatk.jvm_process",
            program.java.library,
            class_path,
            *OPTIONS.split(),
        ]
        requests = "".join(json.dumps(tool.split()) + "\n" for tool in _TOOLS)
        run = {"cwd": folder / "sample", "capture_output": True, "text": True, "check": True}
        done = subprocess.run([*jvm, "-XX:DumpLoadedClassList=classes"], input=requests, **run)
        assert done.stdout.split() == ["1"] * len(_TOOLS), done.stderr
        # An archive serves one boot class path, and mpirna's PairHMM lies on that.
        for name, boot_options in (("stock", []), ("mpirna", [pairhmm.offer_to_jvm(folder / "sample")])):
            archive = ["-XX:SharedClassListFile=classes", f"-XX:SharedArchiveFile=../{name}.jsa"]
            subprocess.run([java, "-Xshare:dump", *archive, *boot_options, "-cp", class_path], **run)
        main = shlex.join(["-cp", class_path, "org.broadinstitute.hellbender.Main"])
        options = 'if [ "$1" = --java-options ]; then options=$2; shift 2; fi'
        (folder / "gatk").write_text(f'#!/bin/sh\n{options}\nexec {shlex.quote(str(java))} $options {main} "$@"\n')
        (folder / "gatk").chmod(0o755)

    key = name_for("jvm", program, program.class_path[0].stat().st_mtime, pairhmm.LIBRARY.stat().st_size)
    folder = made_once(cache / key, fill)
    return folder / "gatk", *(f"{OPTIONS} -XX:SharedArchiveFile={folder / name}.jsa" for name in ("stock", "mpirna"))
