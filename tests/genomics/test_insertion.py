"""An index with junctions inserted in memory has the bytes of STAR's own, and its first ones again without them."""

import numpy as np
import pytest

from benchmarks.insertion import STAR, differences, made_up_junctions
from mpirna.formats.star.index import StarIndex
from mpirna.formats.star.segment import Shape
from tests.pipelines import mpirna, run_stock, thorough


def awkward_index(folder, rng):
    """Repeats, runs of one base and of N, contigs with hardly any padding, and prefixes that are absent."""
    pieces = [rng.choice(list("ACGT"), rng.integers(5, 400), p=rng.dirichlet([4] * 4)) for _ in range(40)]
    pieces += [list(unit * rng.integers(9, 300)) for unit in ("A", "N", "GTAG", "CT", "N")]
    pieces += [list("AAAAAAAAAAC"), list("TTTTTTTTTTT")] * 4
    contigs = [np.concatenate([pieces[n] for n in rng.integers(0, len(pieces), 25)]) for _ in range(rng.integers(3))]
    contigs.append(np.concatenate([*pieces, list("GAAAAAAAAAACGAAAAAAAAAACTTTTTTTTTTTT")]))
    (folder / "genome.fa").write_text("".join(f">c{n}\n{''.join(own)}\n" for n, own in enumerate(contigs)))
    sparse, prefix, bins, overhang = (
        rng.choice([1, 1, 2]),
        rng.integers(3, 9),
        rng.integers(3, 14),
        rng.integers(8, 130),
    )
    options = ["--genomeSAsparseD", sparse, "--genomeSAindexNbases", prefix, "--genomeChrBinNbits", bins]
    if rng.random() < 0.7:
        lines = [
            f"c{n}\t{start}\t{start + rng.choice([24, 40, rng.integers(20, 300)])}\t{rng.choice(list('+-'))}\n"
            for n, own in enumerate(contigs)
            for start in rng.integers(2, len(own) - 300, rng.choice([1, 60]))
        ]
        # genomeGenerate crashes if the junctions' sequences are longer than the genome.
        (folder / "known").write_text("".join(rng.permutation(lines)[: sum(map(len, contigs)) // (2 * overhang + 2)]))
        options += ["--sjdbFileChrStartEnd", "known", "--sjdbOverhang", overhang]
    command = [STAR, "--runMode", "genomeGenerate", "--genomeDir", "index", "--genomeFastaFiles", "genome.fa"]
    run_stock(*command, *options, cwd=folder)
    return StarIndex(folder / "index")


@pytest.mark.parametrize("seed", [*range(12), *map(thorough, range(12, 60))])
def test_awkward_genomes_and_junctions(seed, tmp_path):
    rng = np.random.default_rng(seed)
    index = awkward_index(tmp_path, rng)
    assert index.has_outer_prefixes(index.shape())
    table = made_up_junctions(index, rng.choice([0, 1, 30, 2000], p=[0.1, 0.1, 0.3, 0.5]), rng)
    assert differences(index, table, tmp_path, block=8 * rng.integers(1, 2000)) == []


def test_the_comparison_sees_one_wrong_bit(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    index, frame = awkward_index(tmp_path, rng), Shape.frame

    def flipping(shape, memory):
        frame(shape, memory)
        memory[shape.table_at - 20] ^= 4 * (shape.junctions > index.junction_count)

    monkeypatch.setattr(Shape, "frame", flipping)
    assert "SA" in differences(index, made_up_junctions(index, 30, rng), tmp_path)


@pytest.mark.thorough
@pytest.mark.parametrize("options", [("--gtf",), (), ("--gtf", "--sparse")], ids=["annotated", "bare", "sparse"])
@pytest.mark.parametrize("name", ["gm12878", "airway", "fly", "yeast"])
def test_real_genomes_with_their_first_passes_junctions(public_data, name, options, tmp_path):
    data, values = public_data[name], {"--gtf": public_data[name].gtf, "--sparse": 3}
    index = data.index if options == ("--gtf",) else tmp_path / "index"
    if index != data.index:
        mpirna(0, "index", "--genome", data.genome, "--out", index, *(w for own in options for w in (own, values[own])))
    assert StarIndex(index).has_outer_prefixes(StarIndex(index).shape())
    assert differences(StarIndex(index), data.call(2)["pass1.SJ.out.tab"].read_text(), tmp_path) == []
