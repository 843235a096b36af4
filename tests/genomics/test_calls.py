from mpirna.genomics.calling.calls import Calls

RECORDS = [
    "A G 29.9 PASS AC=1;DP=2",
    "C T 30 PASS DP=3;MQ=60",
    "AT CT,A,* 5000 PASS MIN_DP=1;DP=900",
    "G GAA . PASS .",
    "A G 99 SnpCluster DP=9",
]


def calls_of(records):
    calls = Calls()
    for record in records:
        calls.add("\t".join(["chr1", "5", ".", *record.split(), "GT", "0/1\n"]).encode())
    return calls


def test_passing_calls_are_tallied_by_allele():
    calls = calls_of(RECORDS)
    assert (calls.count, calls.passing, calls.snps, calls.indels, calls.ti_tv) == (5, 4, 3, 2, 2)
    assert {kind: count for kind, count in calls.substitutions.items() if count} == {"A>G": 1, "C>T": 1, "A>C": 1}
    assert calls.qualities == calls.depths == [1, 1, 0, 0, 0, 0, 0, 0, 1]


def test_parts_add_up_and_survive_a_checkpoint():
    assert Calls.from_facts((calls_of(RECORDS[:2]) + calls_of(RECORDS[2:])).facts()) == calls_of(RECORDS)
    assert calls_of(RECORDS[:2]).ti_tv is None


def test_a_call_counts_for_each_of_its_filters():
    calls = calls_of(["A G 50 PASS DP=5", "A G 50 FS;QD DP=5", "A G 50 QD DP=5"])
    assert (calls.passing, calls.calls_by_filter) == (1, {"FS": 1, "QD": 2})
