"""Each native step gives what the stock tool gives, however its input is cut into batches."""

import numpy as np
import pysam
import pytest

from benchmarks.native_steps import metrics_rows
from mpirna.formats.bam import read_bam
from mpirna.formats.records import Records
from mpirna.genomics.preparation.duplicate_metrics import metrics_text, tally
from mpirna.genomics.preparation.duplicates import bucket_of, find_duplicates, flag_duplicates, libraries_of, read_ends
from mpirna.genomics.preparation.recalibration import Recalibrator, count_errors, empty_counts, report_text
from mpirna.genomics.preparation.splitting import Introns, introns_of, split_reads
from tests.genomics.awkward_reads import GROUPS, merge_soft_clips
from tests.genomics.sam_records import cut_into_batches
from tests.genomics.stock_run import StockRun
from tests.pipelines import thorough

in_any_batches = pytest.mark.parametrize("batch_count", [1, 37])


@pytest.fixture(scope="module", params=[thorough((1, 200)), (2, 650)], ids=["short reads", "beyond 500 cycles"])
def stock(request, gatk, tmp_path_factory):
    return StockRun(gatk, tmp_path_factory.mktemp("stock"), *request.param)


def mark(batches):
    """Flags the batches, with as many buckets as batches, and returns the optical duplicates."""
    ends = np.concatenate([read_ends(batch, GROUPS, with_pair_ends=True) for batch in batches])
    buckets = bucket_of(ends, len(batches))
    verdicts = [find_duplicates(ends[buckets == b], len(libraries_of(GROUPS))) for b in range(len(batches))]
    chosen = np.zeros(max(batch.templates[-1] for batch in batches) + 1, bool)
    chosen[np.concatenate([templates for templates, _ in verdicts])] = True
    for batch in batches:
        flag_duplicates(batch, np.packbits(chosen, bitorder="little"))
    return sum(optical for _, optical in verdicts)


def assert_same_lines(ours, theirs):
    assert sorted(set(ours) - set(theirs))[:3] == sorted(set(theirs) - set(ours))[:3]
    assert len(ours) == len(theirs) > 1000


@in_any_batches
def test_duplicate_flags_and_metrics_equal_picards(stock, batch_count):
    batches = cut_into_batches(stock.records, batch_count)
    optical = mark(batches)
    assert_same_lines(stock.lines(Records.join(batches)), stock.stock_lines("marked.bam"))
    metrics = metrics_text(GROUPS, sum(tally(batch, GROUPS) for batch in batches), optical, "S")
    assert metrics_rows(metrics) == metrics_rows((stock.folder / "duplicates.txt").read_text())
    assert optical.all()


@in_any_batches
def test_pieces_equal_split_n_cigar_reads(stock, batch_count):
    batches = cut_into_batches(stock.records, batch_count)
    mark(batches)
    introns = Introns([introns_of(batch, stock.genome) for batch in batches])
    pieces = Records.join([split_reads(batch, introns, stock.genome) for batch in batches])
    assert_same_lines(stock.lines(pieces), list(map(merge_soft_clips, stock.stock_lines("split.bam"))))
    assert set(pieces.ordinals) == set(stock.records.ordinals)


@pytest.mark.parametrize("batch_bytes", [1 << 24, 1 << 16])
def test_report_equals_base_recalibrators(stock, batch_bytes):
    counts = empty_counts(GROUPS, stock.longest_read)
    for batch in read_bam(stock.folder / "split.bam", batch_bytes):
        count_errors(batch, stock.genome, stock.known, GROUPS, counts)
    assert_same_lines(report_text(counts, GROUPS).splitlines(), stock.report.splitlines())
    assert report_text(counts, GROUPS) == stock.report


@pytest.mark.parametrize("batch_bytes", [1 << 24, 1 << 16])
def test_qualities_equal_apply_bqsrs(stock, batch_bytes):
    batches = list(read_bam(stock.folder / "split.bam", batch_bytes))
    recalibrator = Recalibrator(stock.report, GROUPS)
    for batch in batches:
        recalibrator.apply(batch)
    ours = stock.lines(Records.join(batches), with_spliced=False)
    assert_same_lines(ours, stock.stock_lines("recalibrated.bam"))


def test_known_intervals_give_the_stock_tool_the_same_report(stock):
    genome, bed = stock.genome, stock.folder / "known.bed"
    with bed.open("w") as out:
        for name, start, length in zip(genome.names, genome.starts, genome.lengths, strict=True):
            for first, last in stock.known.intervals(start, start + length) - start:
                print(name, first, last, sep="\t", file=out)
    assert stock.count_errors(pysam.tabix_index(str(bed), preset="bed"), "bed.table") == stock.report
