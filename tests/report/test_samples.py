from mpirna.report.samples import Samples


def flags_of(**columns):
    """Each column has a value for every sample."""
    rows = zip(*columns.values(), strict=True)
    qc = [
        {"sample": f"s{n}", "status": "ok", "error": "", "dropped_reads": "0"}
        | dict(zip(columns, map(str, row), strict=True))
        for n, row in enumerate(rows)
    ]
    return {row.name: row.flags for row in Samples(qc).rows() if row.flags}


def test_only_the_worrying_side_is_flagged():
    reads, mito = [900, 1000, 1100, 1200, 50, 90_000], [0.1, 0.11, 0.12, 0.6, 0.1, 0]
    assert flags_of(input_reads=reads, mito_share=mito) == {"s3": ["Mitochondrial high"], "s4": ["Reads low"]}


def test_a_trifle_among_equal_samples_is_no_outlier():
    assert flags_of(input_reads=[1000] * 9 + [900], mito_share=[0.1] * 9 + [0.12]) == {}


def test_few_samples_are_flagged_only_by_fixed_limits():
    flags = flags_of(input_reads=[10**6, 10, 0, 10**6], uniquely_mapped=[10**6, 10, 0, 400_000])
    assert flags == {"s2": ["Reads low"], "s3": ["Uniquely mapped low"]}
