"""Before any work: whether the samples' reads carry UMIs and barcodes where the options say, and only there."""

import re
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.bam.alignment_file import NOTED_TAGS, AlignmentFile
from mpirna.formats.barcodes import MOST_BASES
from mpirna.formats.fastq import Lane, first_names
from mpirna.genomics.molecules.bulk import without_umi
from mpirna.inputs.barcode_reads import refuse_barcode_reads
from mpirna.inputs.study import Study
from mpirna.options.common import ReadOptions
from mpirna.options.count import CountOptions
from mpirna.runtime.job import Job

FIX_FOR_CELL_TAGS = "Give Cell Ranger's BAM file, or STARsolo's with CB, UB and GX in --outSAMattributes."
_SUSPECTED_SAMPLES = 20
"""Droplet libraries are large, so only the largest samples are looked at."""


def check_umis(study: Study, options: ReadOptions, job: Job) -> None:
    """Collective."""

    def look(number: int) -> None:
        sample = study.samples[number]
        for lane in sample.lanes:
            if not lane.is_empty and not study.entries[number].archived:
                _check_lane(lane, options)
        for file in (lane.file for lane in sample.aligned if _shows_records(lane.file)):
            if options.umi_tag in NOTED_TAGS and options.umi_tag not in file.tags:
                raise MpirnaError(f"{file.path}: its first records have no tag {options.umi_tag}. Check --umi-tag.")
            if not options.umi_tag:
                _check_name(file.first_name, file.path)

    if options.has_umis:
        study.examine(look, job)
    else:
        study.warn_about(_with_tag(study, "RX"), "the UMIs in the tag RX are not used without --umi-tag RX", job)


def check_for_no_cells(study: Study, options: CountOptions, job: Job) -> None:
    """For a run without a chemistry. Collective."""
    largest = sorted(study.samples, key=lambda number: -study.samples[number].input_bytes)[:_SUSPECTED_SAMPLES]

    def look(number: int) -> None:
        if number in largest and (lanes := [lane for lane in study.samples[number].lanes if not lane.is_empty]):
            refuse_barcode_reads(lanes[0])

    if not (options.chemistry or options.has_umis or options.preprocess):
        study.examine(look, job)
        study.warn_about(_with_tag(study, "CB"), "the cells in the tag CB are not told apart without --chemistry", job)


def check_cell_tags(file: AlignmentFile) -> None:
    """A record may lack any tag but its raw barcode, so the others are known only once the file is read."""
    if _shows_records(file) and file.tags.isdisjoint(("CB", "CR")):
        raise MpirnaError(f"{file.path}: its first records have no cell barcodes. {FIX_FOR_CELL_TAGS}")


def _shows_records(file: AlignmentFile) -> bool:
    """A CRAM file's names and tags are not decoded until it is read in full."""
    return not (file.is_empty or file.is_cram)


def _with_tag(study: Study, tag: str) -> list[int]:
    return [number for number, own in study.samples.items() if any(tag in lane.file.tags for lane in own.aligned)]


def _check_lane(lane: Lane, options: ReadOptions) -> None:
    file = lane.files[0]
    if options.umi_tag:
        raise MpirnaError(f"{file}: --umi-tag is for BAM and CRAM files. Use --umi-pattern or --umi-in-name.")
    if options.umi_pattern2 and not lane.is_paired:
        raise MpirnaError(f"{file}: the reads are single, so --umi-pattern2 has none to work on. Use --umi-pattern.")
    if options.umi_in_name and not options.preprocess:
        # Aligners cut a name at its first /.
        _check_name(first_names(file, 1)[0][1:].partition(b"/")[0].decode(errors="replace"), file)


def _check_name(name: str, file: Path) -> None:
    if not re.search(rf"(?i)[_:]r?([ACGTN][+-]?){{1,{MOST_BASES}}}$", name):
        raise MpirnaError(f"{file}: {without_umi(name, None)}")
