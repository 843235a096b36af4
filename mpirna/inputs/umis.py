"""Finding, before any work, where each bulk sample has its UMIs. The options say so, or else its first reads do."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mpirna.errors import MpirnaError
from mpirna.formats.bam.alignment_file import AlignmentFile, first_alignments
from mpirna.formats.barcodes import MAX_BASES
from mpirna.formats.fastq import PREVIEW_READS, Lane, head_chunks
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
"""With fewer distinct reads than this, UMIs that the options name are not refused for being too much alike."""
MIN_READS_TO_DOUBT = 100
"""With fewer reads than this, values that could be either UMIs or sample indexes are taken for UMIs."""
_COMPARED_BASES = 20
_NO_UMIS = "Give --no-umis to judge copies by position alone in 'call', and to count them all in 'count'."


class _FirstReads(NamedTuple):
    """The first reads of one lane. Each sequence has one item per read, or is empty if it does not apply."""

    file: Path
    names: list[str]
    fragments: Sequence[object]
    """A value that the copies of one fragment share: the read's last bases, or its aligned position."""
    titles: Sequence[str] = ()
    """The whole first lines of FASTQ records."""
    pattern_umis: Sequence[str] = ()
    """The bases that --umi-pattern takes from the reads."""
    tags: Sequence[str] = ()
    """The bases in the UMI tag of aligned reads."""

    def with_umis(self, values: Sequence[str]) -> list[UmiOfRead]:
        """Return each read's supposed UMI, from `values`, together with its fragment."""
        return list(map(UmiOfRead, values, self.fragments))

    def umis_in_names(self, has_two_halves: bool) -> list[str]:
        """Return what each read's name has where a UMI would be."""
        return [umi_search.umi_in_name(name, has_two_halves) for name in self.names]


def settle_umis(study: Study, options: ReadOptions, job: Job) -> None:
    """Record in each sample where its UMIs are, if any. One whose reads do not fit the options fails. Collective."""
    if options.no_umis:
        return

    def find_umis(number: int) -> Sample:
        return _with_umis(study.samples[number], study.entries[number], options)

    study.samples.update(study.examine(find_umis, job))
    for tag, where in ((None, "names"), (USUAL_TAG, f"tag {USUAL_TAG}")):
        found = [number for number, sample in study.samples.items() if sample.umis and sample.umis.tag == tag]
        if found and not options.has_umis:
            job.progress.say(f"{study.names_of(found)}: the reads have UMIs in their {where}, which are used")


def _with_umis(sample: Sample, entry: SampleEntry, options: ReadOptions) -> Sample:
    """Return the sample with a record of where its UMIs are."""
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
    if umis:
        reason = options.why_umis_are_refused()
        if reason:
            raise MpirnaError(f"{sample.first_file}: its reads have UMIs, but {reason} {_NO_UMIS}")
    if not umis or umis.tag or options.takes_umis:
        return replace(sample, umis=umis)

    # The UMIs are in the reads' names already. Names such as NAME/1:UMI must lose their mate numbers.
    first_titles = (lane.titles[0] for lane in lanes if lane.titles)
    has_mate_numbers = any(umi_search.has_mate_number_inside(title.split()[0]) for title in first_titles)
    drops = has_mate_numbers or entry.known_facts.get(DROPS_MATE_NUMBERS, False)
    return replace(sample, umis=umis, lanes=[replace(lane, drops_mate_numbers=drops) for lane in sample.lanes])


def _as_given(lanes: Sequence[_FirstReads], sample: Sample, options: ReadOptions) -> Umis:
    """Return where the options say that the UMIs are, after checking that the first reads have UMIs there."""
    if options.umi_tag:
        for lane in lanes:
            if not any(lane.tags):
                raise MpirnaError(f"{lane.file}: its first records have no tag {options.umi_tag}. Check --umi-tag.")
            _check_variety(lane, lane.tags, "--umi-tag")
        return Umis(options.umi_tag)
    if options.takes_umis and all(lane.pattern_umis for lane in lanes):
        for lane in lanes:
            _check_variety(lane, lane.pattern_umis, "--umi-pattern")
        return Umis()
    if options.preprocess and sample.lanes:
        # The script may be what puts the UMIs into the names.
        return Umis(has_two_halves=True)

    has_two_halves = not options.takes_umis and _have_two_halves(lanes)
    for lane in lanes:
        values = lane.umis_in_names(has_two_halves)
        _check_first(lane, values)
        _check_variety(lane, values, "--umi-in-name")
    return Umis(has_two_halves=has_two_halves)


def _as_found(lanes: Sequence[_FirstReads]) -> Umis | None:
    """Return where the first reads have UMIs when no option says so: in the tag RX, in their names, or nowhere.

    UMIs in another part of a FASTQ record's first line are refused, since they cannot be used there.
    """
    if _all_have_umis(lanes, [lane.tags for lane in lanes], f"--umi-tag {USUAL_TAG}"):
        return Umis(USUAL_TAG)

    has_two_halves = _have_two_halves(lanes)
    in_names = [lane.umis_in_names(has_two_halves) for lane in lanes]
    if _all_have_umis(lanes, in_names, "--umi-in-name"):
        for lane, values in zip(lanes, in_names, strict=True):
            _check_first(lane, values)
        return Umis(has_two_halves=has_two_halves)

    for lane in lanes:
        # All of a lane's titles are searched only if the first one has something like a UMI.
        if lane.titles and umi_search.umi_elsewhere(lane.titles[0]):
            values = list(map(umi_search.umi_elsewhere, lane.titles))
            if _are_filled(values) and umi_search.sharing(lane.with_umis(values)) <= umi_search.MAX_SHARING_OF_UMIS:
                raise MpirnaError(
                    f"{lane.file}: its reads have UMIs, such as {values[0]} in '{lane.titles[0]}', but not at the end "
                    f"of their names. Move them there, as in NAME:{values[0]}. {_NO_UMIS}"
                )
    return None


def _all_have_umis(lanes: Sequence[_FirstReads], values: Sequence[Sequence[str]], flag: str) -> bool:
    """Tell whether these values, a list for each lane, are UMIs.

    A sample is refused if its values could also be sample indexes, or if only some of its lanes have UMIs.
    """
    filled = [lane.with_umis(found) for lane, found in zip(lanes, values, strict=True) if _are_filled(found)]
    if not filled:
        return False
    # Each lane may have its own sample index, so lanes are not pooled. The one with the most reads decides.
    umis = max(filled, key=len)
    sharing = umi_search.sharing(umis)
    if sharing > umi_search.MIN_SHARING_OF_INDEXES:
        return False
    if sharing > umi_search.MAX_SHARING_OF_UMIS and len(umis) >= MIN_READS_TO_DOUBT:
        raise MpirnaError(
            f"{lanes[0].file}: its reads carry about {1 / sharing:.0f} different sequences such as "
            f"{umi_search.commonest(umis)}, which could be UMIs or samples' indexes. If they are UMIs, give "
            f"{flag}. If not, give --no-umis."
        )
    for lane, found in zip(lanes, values, strict=True):
        if not _are_filled(found):
            raise MpirnaError(f"{lane.file}: its reads have no UMIs, but the sample's other lanes do. {_NO_UMIS}")
    return True


def _are_filled(values: Sequence[str]) -> bool:
    """Tell whether more than half of the values are long enough to be taken for UMIs without an option."""
    long_enough = sum(len(value) >= umi_search.MIN_UNASKED_BASES for value in values)
    return 2 * long_enough > len(values)


def _have_two_halves(lanes: Sequence[_FirstReads]) -> bool:
    """Tell whether the UMIs in the names are two fields joined by "_", going by the lane with the most reads."""
    largest = max(lanes, key=lambda lane: len(lane.names), default=None)
    return bool(largest and umi_search.have_two_halves(largest.names, largest.fragments))


def _check_first(lane: _FirstReads, values: Sequence[str]) -> None:
    """Refuse the lane if its first read's name has no UMI, or one that is too long."""
    if not 0 < len(values[0]) <= MAX_BASES:
        raise MpirnaError(f"{lane.file}: {without_umi(lane.names[0], None)}")


def _check_variety(lane: _FirstReads, values: Sequence[str], flag: str) -> None:
    """Refuse supposed UMIs that are so much alike that they must be a sample index or a spacer."""
    umis = lane.with_umis(values)
    if len(set(umis)) >= MIN_READS_TO_REFUSE and umi_search.sharing(umis) > umi_search.MIN_SHARING_OF_INDEXES:
        common = umi_search.commonest(umis)
        raise MpirnaError(
            f"{lane.file}: {values.count(common) / len(values):.0%} of its first reads have the same UMI, {common}, "
            f"so that is a sample's index or a spacer. Check {flag}."
        )


def _first_reads(sample: Sample, entry: SampleEntry, options: ReadOptions) -> Iterator[_FirstReads]:
    """Yield the first reads of each of the sample's lanes that has reads and may have UMIs."""
    tag = options.umi_tag or USUAL_TAG
    if entry.archived:
        # The sample's BAM file has the names of the reads that are gone.
        bam = options.local_out / "samples" / sample.name / f"{sample.name}.bam"
        if bam.is_file() and not options.takes_umis:
            yield from _of_alignments(bam, tag)
        return
    for fastq_lane in sample.lanes:
        if not fastq_lane.is_empty:
            yield _of_fastq(fastq_lane, options.umi_patterns)
    files = [lane.file for lane in sample.aligned if not lane.file.is_empty]
    if options.has_umis or any(map(_may_have_umis, files)):
        for file in files:
            yield from _of_alignments(file.path, tag)


def _may_have_umis(file: AlignmentFile) -> bool:
    return USUAL_TAG in file.tags or bool(umi_search.umi_in_name(file.first_name, has_two_halves=False))


def _of_alignments(path: Path, tag: str) -> Iterator[_FirstReads]:
    """Yield the first reads of a BAM or CRAM file as one item, or nothing if it has no alignments."""
    alignments = first_alignments(path, tag)
    if alignments:
        names = [name for name, _, _ in alignments]
        positions = [position for _, position, _ in alignments]
        tags = [umi_search.bases_of(value) for _, _, value in alignments]
        yield _FirstReads(path, names, positions, tags=tags)


def _of_fastq(lane: Lane, patterns: Sequence[str]) -> _FirstReads:
    """Return the first reads of a FASTQ lane. `patterns` has the UMI pattern of each mate."""
    with closing(head_chunks([lane], PREVIEW_READS)) as chunks:
        texts = next(chunks).checked(stamped=False).mates
        lines_by_mate = [text.decode(errors="replace").split("\n")[:-1] for text in texts]
    # A record has four lines. The first is "@" and the title, and the second is the sequence.
    titles = [line[1:] for line in lines_by_mate[0][::4]]
    names = [umi_search.aligned_name(title.split()[0]) for title in titles]
    sequences_by_mate = [lines[1::4] for lines in lines_by_mate]
    reads = list(zip(*sequences_by_mate, strict=True))
    pattern_umis = [_umi_by_pattern(patterns, mates) for mates in reads] if any(patterns) else []
    # The end of a read is the same in its copies, whatever UMI it starts with.
    fragments = [mates[0][-_COMPARED_BASES:] for mates in reads]
    return _FirstReads(lane.files[0], names, fragments, titles, pattern_umis)


def _umi_by_pattern(patterns: Sequence[str], mates: Sequence[str]) -> str:
    """Return the bases of a read or pair at which its patterns have an N."""
    umi = ""
    for pattern, mate in zip(patterns, mates, strict=False):
        umi += "".join(base for letter, base in zip(pattern, mate, strict=False) if letter == "N")
    return umi
