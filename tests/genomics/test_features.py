"""The feature reference, and finding its sequences in reads."""

import random
import re

import numpy as np
import pytest

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import sort_order
from mpirna.formats.barcodes.features import read_features
from mpirna.formats.fastq.lines import bases_and_qualities
from mpirna.genomics.droplets.features import FeatureFinder
from mpirna.genomics.molecules import indices_among

HEADER = "id,name,read,pattern,sequence,feature_type\n"
ROW = "CD3,CD3\u00a0ε,R2,5PNN(BC),ACGTAC,Antibody Capture\n"


def features_in(text, folder):
    (folder / "features.csv").write_text(text, encoding="utf-8")
    return read_features(folder / "features.csv", {"G1"})


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy panel\n\n" + HEADER.upper().replace("_", " ") + "\n" + ROW + ",,,,,\n",
        (HEADER + ROW).replace(",", ";").replace("\n", "\r\n"),
        (HEADER + ROW).replace(",", "\t"),
        "note," + HEADER + 'x,"CD3", CD3\u00a0ε,r2,^nn(bc),acgtac,antibody capture',
    ],
)
def test_a_reference_as_users_save_it(text, tmp_path):
    assert features_in(text, tmp_path) == features_in(HEADER + ROW, tmp_path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HEADER.replace("pattern", "motif") + ROW, "no column 'pattern'"),
        (HEADER, "no feature"),
        (HEADER + ROW + ROW.replace("ACGTAC", "TTTTTT"), "line 3: the ID CD3 is on line 2"),
        (HEADER + ROW + ROW.replace("CD3", "CD4"), "line 3: line 2 has the same sequence"),
        (HEADER + ROW.replace("CD3,", "G1,"), "a gene's ID"),
        (HEADER + ROW.replace("ε", "\tε"), "control character"),
        (HEADER + ROW.replace("R2", "I1"), "Write R1 or R2"),
        (HEADER + ROW.replace("(BC)", ""), "the pattern is"),
        (HEADER + ROW.replace("ACGTAC", "ACGU"), "the sequence is"),
        (HEADER + ROW.replace("Antibody Capture", "Gene Expression"), "the feature_type is"),
    ],
)
def test_a_bad_reference_is_refused(text, words, tmp_path):
    with pytest.raises(MpirnaError, match=words):
        features_in(text, tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_the_finder_agrees_with_regular_expressions(seed, tmp_path):
    rng = random.Random(seed)
    patterns = {"(BC)": "{}", "5PN(BC)": "^.{}", "(BC)NA3P": "{}.A$", "CN(BC)A": "C.{}A", "^(BC)$": "^{}$"}
    rows = {
        (rng.choice([*patterns]), "".join(rng.choices("AC", k=rng.randint(5, 7))), rng.randint(0, 1)) for _ in "12345"
    }
    rows = sorted(rows)
    text = "".join(f"F{n},,R{mate + 1},{pattern},{bases},Custom\n" for n, (pattern, bases, mate) in enumerate(rows))
    finder = FeatureFinder(dict(enumerate(features_in(HEADER + text, tmp_path))))
    pairs = [["".join(rng.choices("AAACCCN", k=rng.randint(1, 11))) for _ in "12"] for _ in range(500)]

    def plain_feature(pair):
        for errors in (0, 1):
            found = set()
            for number, (pattern, bases, mate) in enumerate(rows):
                variants = (bases[:at] + "." * errors + bases[at + errors :] for at in range(len(bases)))
                if re.search(patterns[pattern].format(f"({'|'.join(variants)})"), pair[mate]):
                    found.add(number)
            if found:
                return found.pop() if len(found) == 1 else -1
        return -1

    texts = ("".join(f"@r\n{read}\n+\n{'F' * len(read)}\n" for read in reads) for reads in zip(*pairs, strict=True))
    found = finder.features_of([bases_and_qualities(text.encode())[0] for text in texts]).tolist()
    assert found == list(map(plain_feature, pairs)) and max(found) >= 0


def test_wide_columns_are_sorted_and_found():
    rng = np.random.default_rng(0)
    rows = rng.choice(rng.integers(0, 1 << 62, 9), (2000, 3))
    assert rows[sort_order(*rows.T)].tolist() == sorted(rows.tolist())
    few = np.unique(rows[:40], axis=0)
    index_of = {tuple(row): index for index, row in enumerate(few.tolist())}
    assert indices_among(list(few.T), list(rows.T)).tolist() == [index_of.get(tuple(row), -1) for row in rows.tolist()]
