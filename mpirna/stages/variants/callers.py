"""The two programs that can call a shard: HaplotypeCaller and Mutect2."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.bam import ReadGroup, copy_regions, read_bam, write_indexed_bam
from mpirna.formats.files import refreshed
from mpirna.formats.records import Records
from mpirna.formats.state.call_journal import StretchCalls
from mpirna.formats.state.markers import Settings, digest_of
from mpirna.formats.vcf import Vcf
from mpirna.genomics import intervals
from mpirna.genomics.calling.selection import ASSEMBLY_PADDING
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.parallel.ranks import Condition
from mpirna.report.citations import cited
from mpirna.report.methods import file_names
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts
from mpirna.stages.products import RECALIBRATED_MARKER, RECALIBRATED_SUFFIX
from mpirna.tools.gatk import mutect, pairhmm

Calling = Generator[Condition, None, StretchCalls]

_NOT_LOADED = (
    "GATK could not load mpirna's PairHMM, and calls more slowly with its own ({}). Check that programs may run from "
    "--scratch, and that mpirna was installed on a system like this one. Until then, --pairhmm gatk may be faster."
)


class Caller:
    """A program that finds variants in a shard's reads. Making one is collective."""

    def __init__(self, setup: CallSetup) -> None:
        self._setup = setup
        self._gatk = setup.gatk
        self._genome = setup.genome
        self._job = setup.job

    def learn_from(self, checkpoints: Mapping[int, Mapping[str, Checkpoint]]) -> bool:
        """Look at all samples' checkpoints, by marker, and tell whether `settings_of` depends on them."""
        return False

    def settings_of(self, sample: Sample) -> Settings:
        return {}

    def check_inputs(self, sample: Sample) -> None:
        """Check the files of other samples that calling this one reads. Collective."""

    def call(self, sample: Sample, pieces: Records, sites: Ints, stem: Path) -> Calling:
        """Call the sorted pieces within the intervals `sites`, in files whose names start with `stem`."""
        raise NotImplementedError

    def methods(self, where: str, facts: Mapping[int, Facts]) -> list[str]:
        """Return the sentences for the report. `where` has the words that say which regions were called."""
        raise NotImplementedError

    def _write_bam(self, bam: Path, groups: Sequence[ReadGroup], pieces: Records) -> Path:
        write_indexed_bam(bam, self._genome, groups, pieces)
        return bam

    def _write_bed(self, bed: Path, sites: Ints) -> Path:
        bed.write_text(intervals.bed_text(sites, self._genome))
        return bed


class HaplotypeCaller(Caller):
    """It runs HaplotypeCaller, and then GenotypeGVCFs if that gave a gVCF."""

    def call(self, sample: Sample, pieces: Records, sites: Ints, stem: Path) -> Calling:
        gatk = self._gatk
        bam = self._write_bam(stem.with_suffix(".bam"), sample.groups, pieces)
        called = stem.with_suffix(".1.vcf")
        genotyped = stem.with_suffix(".2.vcf")
        task = gatk.call(bam, self._write_bed(stem.with_suffix(".bed"), sites), called)
        yield task.is_done
        pair_hmm = pairhmm.implementation_in(task.output or "")
        if gatk.jvm.has_our_pairhmm and not pairhmm.is_ours(pair_hmm):
            self._job.progress.warn(_NOT_LOADED.format(pair_hmm))
        if not gatk.choices.gvcf:
            return StretchCalls(Vcf.read(called), pair_hmm=pair_hmm)
        yield gatk.genotype(called, genotyped).is_done
        return StretchCalls(Vcf.read(genotyped), Vcf.read(called), pair_hmm)

    def methods(self, where: str, facts: Mapping[int, Facts]) -> list[str]:
        options = self._setup.options
        windows = (
            " Calling was restricted to windows around sites with evidence of a variant."
            if options.calling == "fast"
            else ""
        )
        sentences = [
            f"Variants were called{where} with {cited('HaplotypeCaller')} in {self._setup.named('GATK')}, "
            f"ignoring soft-clipped bases, with a ploidy of {options.ploidy.recorded()} and a minimum confidence of "
            f"{options.min_confidence:g}.{windows}"
        ]
        if any(pairhmm.is_ours(name) for found in facts.values() for name in found.get("pair_hmm", [])):
            sentences.append("HaplotypeCaller was run with mpirna's implementation of its PairHMM.")
        if options.gvcf:
            sentences.append("Each sample's gVCF was genotyped with GenotypeGVCFs.")
        return sentences


class Mutect2(Caller):
    """It runs Mutect2 on a tumour's reads, with those that its normal's recalibrated BAM file has in the same place."""

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._normals: dict[int, Checkpoint] = {}
        """The checkpoint of each normal's recalibrated reads, by its number."""

    def learn_from(self, checkpoints: Mapping[int, Mapping[str, Checkpoint]]) -> bool:
        normals = (sample.number for sample in self._setup.study.samples.values() if sample.is_normal)
        self._normals = {number: checkpoints[number][RECALIBRATED_MARKER] for number in normals}
        return bool(self._normals)

    def settings_of(self, sample: Sample) -> Settings:
        if sample.normal not in self._normals:
            return {}
        return {"its normal": digest_of(self._normals[sample.normal].settings)}

    def check_inputs(self, sample: Sample) -> None:
        if sample.normal is not None:
            normal = self._normals[sample.normal]
            self._job.world.once(normal.require)
            # On NFS, this lets each node see the file that others have written.
            refreshed(normal.destination.result(RECALIBRATED_SUFFIX))

    def call(self, sample: Sample, pieces: Records, sites: Ints, stem: Path) -> Calling:
        tumour_bam = self._write_bam(stem.with_suffix(".bam"), _named(sample, mutect.TUMOUR), pieces)
        normal_bam = None
        if sample.normal is not None:
            groups = _named(self._setup.study.samples[sample.normal], mutect.NORMAL)
            normal_pieces = self._setup.selection.collect(self._pieces_near(sites, sample.normal, stem))
            normal_bam = self._write_bam(stem.with_suffix(".normal.bam"), groups, normal_pieces.in_htsjdk_order())
        called = stem.with_suffix(".vcf")
        task = self._gatk.call_somatic(tumour_bam, normal_bam, self._write_bed(stem.with_suffix(".bed"), sites), called)
        yield task.is_done
        pair_hmm = pairhmm.implementation_in(task.output or "")
        return StretchCalls(Vcf.read(called), pair_hmm=pair_hmm, callable_sites=mutect.callable_sites_of(called))

    def methods(self, where: str, facts: Mapping[int, Facts]) -> list[str]:
        options = self._setup.options
        sentences = [
            f"Variants were called{where} with {cited('Mutect2')} in {self._setup.named('GATK')}, "
            "ignoring soft-clipped bases."
        ]
        if self._normals:
            sentences.append("Tumours with a matched normal sample were called together with that sample.")
        if options.germline_resource:
            sentences.append(f"The germline resource was {file_names(options.germline_resource)}.")
        if options.panel_of_normals:
            sentences.append(f"The panel of normals was {file_names(options.panel_of_normals)}.")
        return sentences

    def _pieces_near(self, sites: Ints, normal: int, stem: Path) -> Iterator[Records]:
        """Yield the normal's usable pieces that can matter to calls at these sites, numbered in the file's order."""
        padded = intervals.merged(sites[:, 0] - ASSEMBLY_PADDING, sites[:, 1] + ASSEMBLY_PADDING)
        bed = self._write_bed(
            stem.with_suffix(".padded.bed"), intervals.intersection(padded, intervals.whole(self._genome))
        )
        nearby = stem.with_suffix(".nearby.bam")
        copy_regions(self._normals[normal].destination.result(RECALIBRATED_SUFFIX), bed, nearby)
        pieces_before = 0
        for batch in read_bam(nearby):
            pieces = Records(batch.data, batch.offsets, pieces_before + np.arange(len(batch)))
            pieces_before += len(batch)
            yield pieces.take(self._setup.selection.usable(pieces))


def _named(sample: Sample, name: str) -> list[ReadGroup]:
    """Return the sample's read groups under another name of the sample."""
    return [replace(group, sample=name) for group in sample.groups]
