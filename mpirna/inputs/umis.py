"""Before any work: where each bulk sample has its UMIs. The options say so, or else its first reads do."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mpirna.errors import MpirnaError
from mpirna.formats.bam.alignment_file import AlignmentFile, first_alignments
from mpirna.formats.barcodes import MAX_BASES
from mpirna.formats.fastq import GLANCED_READS, Lane, head_chunks
from mpirna.formats.samples.sheet import SampleEntry
from mpirna.genomics.molecules import umi_search
from mpirna.genomics.molecules.bulk import without_umi
from mpirna.genomics.molecules.umi_search import UmiOfRead
from mpirna.inputs.sample import DROPS_MATE_NUMBERS, Sample, Umis
from mpirna.inputs.study import Study
from mpirna.options.common import ReadOptions
from mpirna.runtime.job import Job

USUAL_TAG = "RX"
MIN_READS_TO_REFUSE = 20
MIN_READS_TO_DOUBT = 100
_COMPARED_BASES = 20
_NO_UMIS = "Give --no-umis to judge copies by position alone in 'call', and to count them all in 'count'."


class _FirstReads(NamedTuple):
    """Those of one lane."""

    file: Path
    names: list[str]
    fragments: Sequence[object]
    titles: Sequence[str] = ()
    """The whole first lines of FASTQ records."""
    taken: Sequence[str] = ()
    """What --umi-pattern takes from them."""
    tags: Sequence[str] = ()

    def with_umis(self, values: Sequence[str]) -> list[UmiOfRead]:
        return list(map(UmiOfRead, values, self.fragments))


def settle_umis(study: Study, options: ReadOptions, job: Job) -> None:
    """Give each sample that has UMIs their place. A sample fails if its reads do not fit the options. Collective."""
    if options.no_umis:
        return

    def settled(number: int) -> Sample:
        return _with_umis(study.samples[number], study.entries[number], options)

    study.samples.update(study.examine(settled, job))
    for tag, where in ((None, "names"), (USUAL_TAG, f"tag {USUAL_TAG}")):
        found = [number for number, sample in study.samples.items() if sample.umis and sample.umis.tag == tag]
        if found and not options.has_umis:
            job.progress.say(f"{study.names_of(found)}: the reads have UMIs in their {where}, which are used")


def _with_umis(sample: Sample, entry: SampleEntry, options: ReadOptions) -> Sample:
    if sample.lanes and options.umi_tag:
        raise MpirnaError(
            f"{sample.first_file}: --umi-tag is for BAM and CRAM files. Use --umi-pattern or --umi-in-name."
        )
    if sample.lanes and options.umi_pattern2 and not (sample.is_paired or sample.is_empty):
        raise MpirnaError(
            f"{sample.first_file}: the reads are single, so --umi-pattern2 has none to work on. Use --umi-pattern."
        )
    lanes = list(_first_reads(sample, entry, options))
    umis = _as_given(lanes, sample, options) if options.has_umis else _as_found(lanes)
    if umis and (reason := options.why_umis_cannot_serve()):
        raise MpirnaError(f"{sample.first_file}: its reads have UMIs, but {reason} {_NO_UMIS}")
    if not umis or umis.tag or options.takes_umis:
        return replace(sample, umis=umis)

    is_numbered = any(
        umi_search.has_mate_number_inside(title.split()[0]) for lane in lanes for title in lane.titles[:1]
    )
    drops = is_numbered or entry.known_facts.get(DROPS_MATE_NUMBERS, False)
    return replace(sample, umis=umis, lanes=[replace(lane, drops_mate_numbers=drops) for lane in sample.lanes])


def _as_given(lanes: Sequence[_FirstReads], sample: Sample, options: ReadOptions) -> Umis:
    if options.umi_tag:
        for lane in lanes:
            if not any(lane.tags):
                raise MpirnaError(f"{lane.file}: its first records have no tag {options.umi_tag}. Check --umi-tag.")
            _check_variety(lane, lane.tags, "--umi-tag")
        return Umis(options.umi_tag)
    if options.takes_umis and all(lane.taken for lane in lanes):
        for lane in lanes:
            _check_variety(lane, lane.taken, "--umi-pattern")
        return Umis()
    if options.preprocess and sample.lanes:
        # The script may be what puts the UMIs into the names.
        return Umis(has_two_halves=True)

    has_two_halves = not options.takes_umis and _have_two_halves(lanes)
    for lane in lanes:
        values = [umi_search.umi_in_name(name, has_two_halves) for name in lane.names]
        _check_first(lane, values)
        _check_variety(lane, values, "--umi-in-name")
    return Umis(has_two_halves=has_two_halves)


def _as_found(lanes: Sequence[_FirstReads]) -> Umis | None:
    if _all_have_umis(lanes, [lane.tags for lane in lanes], f"--umi-tag {USUAL_TAG}"):
        return Umis(USUAL_TAG)

    has_two_halves = _have_two_halves(lanes)
    in_names = [[umi_search.umi_in_name(name, has_two_halves) for name in lane.names] for lane in lanes]
    if _all_have_umis(lanes, in_names, "--umi-in-name"):
        for lane, values in zip(lanes, in_names, strict=True):
            _check_first(lane, values)
        return Umis(has_two_halves=has_two_halves)

    for lane in lanes:
        # A first line is searched only where that of the first read gives a reason.
        if lane.titles and umi_search.umi_elsewhere(lane.titles[0]):
            values = list(map(umi_search.umi_elsewhere, lane.titles))
            if _are_filled(values) and umi_search.sharing(lane.with_umis(values)) <= umi_search.MAX_SHARING_OF_UMIS:
                raise MpirnaError(
                    f"{lane.file}: its reads have UMIs, such as {values[0]} in '{lane.titles[0]}', but not at the end "
                    f"of their names. Move them there, as in NAME:{values[0]}. {_NO_UMIS}"
                )
    return None


def _all_have_umis(lanes: Sequence[_FirstReads], values: Sequence[Sequence[str]], flag: str) -> bool:
    """Tell whether these values, a list for each lane, are UMIs. What cannot be told is refused."""
    filled = [lane.with_umis(found) for lane, found in zip(lanes, values, strict=True) if _are_filled(found)]
    if not filled:
        return False
    # Each lane may have an index of its own, so the largest speaks for all.
    glimpses = max(filled, key=len)
    sharing = umi_search.sharing(glimpses)
    if sharing > umi_search.MIN_SHARING_OF_INDEXES:
        return False
    if sharing > umi_search.MAX_SHARING_OF_UMIS and len(glimpses) >= MIN_READS_TO_DOUBT:
        raise MpirnaError(
            f"{lanes[0].file}: its reads carry about {1 / sharing:.0f} different sequences such as "
            f"{umi_search.commonest(glimpses)}, which could be UMIs or samples' indexes. If they are UMIs, give "
            f"{flag}. If not, give --no-umis."
        )
    for lane, found in zip(lanes, values, strict=True):
        if not _are_filled(found):
            raise MpirnaError(f"{lane.file}: its reads have no UMIs, but the sample's other lanes do. {_NO_UMIS}")
    return True


def _are_filled(values: Sequence[str]) -> bool:
    return 2 * sum(len(value) >= umi_search.MIN_UNASKED_BASES for value in values) > len(values)


def _have_two_halves(lanes: Sequence[_FirstReads]) -> bool:
    largest = max(lanes, key=lambda lane: len(lane.names), default=None)
    return bool(largest and umi_search.have_two_halves(largest.names, largest.fragments))


def _check_first(lane: _FirstReads, values: Sequence[str]) -> None:
    if not 0 < len(values[0]) <= MAX_BASES:
        raise MpirnaError(f"{lane.file}: {without_umi(lane.names[0], None)}")


def _check_variety(lane: _FirstReads, values: Sequence[str], flag: str) -> None:
    glimpses = lane.with_umis(values)
    if len(set(glimpses)) >= MIN_READS_TO_REFUSE and umi_search.sharing(glimpses) > umi_search.MIN_SHARING_OF_INDEXES:
        common = umi_search.commonest(glimpses)
        raise MpirnaError(
            f"{lane.file}: {values.count(common) / len(values):.0%} of its first reads have the same UMI, {common}, "
            f"so that is a sample's index or a spacer. Check {flag}."
        )


def _first_reads(sample: Sample, entry: SampleEntry, options: ReadOptions) -> Iterator[_FirstReads]:
    tag = options.umi_tag or USUAL_TAG
    if entry.archived:
        # The sample's BAM file has the names of the reads that are gone.
        bam = options.local_out / "samples" / sample.name / f"{sample.name}.bam"
        if bam.is_file() and not options.takes_umis:
            yield from _of_alignments(bam, tag)
        return
    yield from (_of_fastq(lane, options.umi_patterns) for lane in sample.lanes if not lane.is_empty)
    files = [lane.file for lane in sample.aligned if not lane.file.is_empty]
    if options.has_umis or any(map(_may_have_umis, files)):
        for file in files:
            yield from _of_alignments(file.path, tag)


def _may_have_umis(file: AlignmentFile) -> bool:
    return USUAL_TAG in file.tags or bool(umi_search.umi_in_name(file.first_name, has_two_halves=False))


def _of_alignments(path: Path, tag: str) -> Iterator[_FirstReads]:
    if alignments := first_alignments(path, tag):
        names = [name for name, _, _ in alignments]
        positions = [position for _, position, _ in alignments]
        yield _FirstReads(path, names, positions, tags=[umi_search.bases_of(value) for _, _, value in alignments])


def _of_fastq(lane: Lane, patterns: Sequence[str]) -> _FirstReads:
    with closing(head_chunks([lane], GLANCED_READS)) as chunks:
        mates = [text.decode(errors="replace").split("\n")[:-1] for text in next(chunks).checked(stamped=False).mates]
    titles = [line[1:] for line in mates[0][::4]]
    names = [umi_search.aligned_name(title.split()[0]) for title in titles]
    reads = list(zip(*(lines[1::4] for lines in mates), strict=True))
    taken = [_taken_by(patterns, read) for read in reads] if any(patterns) else []
    # The end of a read is the same in its copies, whatever UMI it starts with.
    fragments = [read[0][-_COMPARED_BASES:] for read in reads]
    return _FirstReads(lane.files[0], names, fragments, titles, taken)


def _taken_by(patterns: Sequence[str], mates: Sequence[str]) -> str:
    letters = (
        pair for pattern, mate in zip(patterns, mates, strict=False) for pair in zip(pattern, mate, strict=False)
    )
    return "".join(base for letter, base in letters if letter == "N")
