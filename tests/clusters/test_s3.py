import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from mpirna.formats.state.uploads import read_uploads
from tests.clusters.results import SMALL_STEPS, results_in
from tests.clusters.s3 import S3
from tests.droplets import assert_same_matrices
from tests.pipelines import Output, assert_same_records, mpirna, refusal, thorough


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with closing(S3(tmp_path_factory.mktemp("s3"))) as server:
        yield server


@pytest.mark.parametrize("command", [thorough("call"), "count"])
def test_from_s3_to_s3_gives_the_local_result(jobs, s3, command, tmp_path):
    toy, out = jobs.toy, f"out é/{command}"
    for path in [*jobs.folder.iterdir(), toy.genome, toy.gtf, toy.known_sites]:
        s3.put(path, f"in/{path.name}")
    for path in filter(Path.is_file, toy.index.rglob("*")):
        s3.put(path, f"in/index/{path.relative_to(toy.index)}")
    arguments = [f"s3://bucket/in/{word.name}" if hasattr(word, "name") else word for word in jobs.arguments(command)]
    mpirna(
        2,
        *arguments,
        "--out",
        f"s3://bucket/{out}/",
        "--work-dir",
        tmp_path / "work",
        limits=SMALL_STEPS,
        **s3.variables,
    )
    folder = s3.download(out, tmp_path / "out")
    assert results_in(folder) == jobs.expected(command)
    assert not list(folder.glob(".mpirna/*/*"))


@pytest.mark.thorough
def test_nothing_in_the_bucket_is_lost_with_or_without_the_working_folder(jobs, s3, tmp_path):
    toy = jobs.toy
    words = ["count", "--genome", toy.genome, "--gtf", toy.gtf, "--index", toy.index, "--sample", "S"]
    words += ["--out", "s3://bucket/reruns", "--work-dir", tmp_path / "work"]

    def run(name, reads, *more):
        mpirna(0, *words, "--reads", jobs.folder / reads, *more, **s3.variables)
        return s3.download("reruns", tmp_path / name)

    s3.put(toy.gtf, "reruns/samples/S/S.bam.csi")
    s3.put(toy.gtf, "reruns/cellsnp/cellSNP.samples.tsv")
    first = run("first", "a_0.fq", "--keep-bam")
    assert not (run("same reads", "a_0.fq", "--keep-bam", "--strandedness", "reverse") / "previous").exists()
    assert "cellSNP.samples.tsv: mpirna did not write it" in refusal(
        0, *words, "--reads", jobs.folder / "a_0.fq", "--sites", toy.known_sites, **s3.variables
    )

    shutil.rmtree(tmp_path / "work")
    last = run("other reads", "b_0.fq")
    assert [path.name for path in last.glob("samples/S/*")] == ["S.bam.csi"]
    assert [path.read_bytes() for path in last.glob("previous/*/samples/S/S.bam")] == [
        Output(first, "")["bam"].read_bytes()
    ]
    assert [path.read_bytes() for path in last.glob("previous/*/counts.csv")] == [
        (tmp_path / "same reads/counts.csv").read_bytes()
    ]
    assert (last / "cellsnp/cellSNP.samples.tsv").read_bytes() == toy.gtf.read_bytes()


@pytest.mark.thorough
def test_bam_and_cram_are_read_in_pieces(toy, s3, tmp_path):
    first = toy.call(2)
    subprocess.run(
        ["samtools", "view", "-C", "-T", toy.plain_genome, "-o", tmp_path / "x.cram", first["bam"]], check=True
    )
    rows = [f"S,{s3.put(first['bam'], 'x.bam')}", f"C,{s3.put(tmp_path / 'x.cram', 'x.cram')}"]
    (tmp_path / "sheet").write_text("\n".join(["sample,bam", *rows]))
    options = ["--samples", tmp_path / "sheet", "--out", tmp_path]
    mpirna(2, "call", *toy.reference, *options, limits={"span_bytes": 200_000}, **s3.variables)
    assert_same_records(Output(tmp_path, ""), first, ["recal.table"])
    assert Output(tmp_path, "", "C")["recal.table"].read_text() == first["recal.table"].read_text()


@pytest.mark.thorough
def test_a_librarys_matrices_are_uploaded_and_move_when_they_are_outdated(library, s3, tmp_path):
    own = library("10x-3p-v3")
    arguments = [*own.reference, "--reads", *own.lanes[0], "--sample", "S", "--out", "s3://bucket/cells"]
    arguments += ["--work-dir", tmp_path / "work"]
    mpirna(2, *arguments, *own.kit[:-1], s3.put(own.whitelist, "barcodes.txt"), **s3.variables)
    assert_same_matrices(s3.download("cells", tmp_path / "cells"), own.starsolo())
    mpirna(2, *arguments, "--chemistry", "none", **s3.variables)
    bulk = s3.download("cells", tmp_path / "bulk")
    assert not list(bulk.glob("samples/**/*.gz"))
    assert_same_matrices(next(bulk.glob("previous/*")), own.starsolo())


def test_a_missing_object_or_bucket_is_named(toy, s3, tmp_path):
    arguments = ["call", "--genome", toy.genome, "--reads"]
    message = refusal(2, *arguments, "s3://bucket/gone.fq", "--out", tmp_path, **s3.variables)
    assert "s3://bucket/gone.fq: No such file" in message
    assert "nowhere" in refusal(
        2, *arguments, *toy.reads, "--out", "s3://nowhere/out", "--work-dir", tmp_path, **s3.variables
    )


def test_a_public_object_needs_no_credentials(s3, tmp_path):
    (tmp_path / "file").write_text("ACGT")
    addresses = [s3.put(tmp_path / "file", "public", ACL="public-read"), s3.put(tmp_path / "file", "private")]
    program = """
import pickle, sys
from mpirna.formats.files import identity_of, line_blocks
from mpirna.formats.remote.locations import location
for path in pickle.loads(pickle.dumps([location(word) for word in sys.argv[1:]])):
    print(*line_blocks(path), identity_of(path)["bytes"])"""
    variables = os.environ | {name: value for name, value in s3.variables.items() if "ACCESS_KEY" not in name}
    done = subprocess.run([sys.executable, "-c", program, *addresses], env=variables, capture_output=True, text=True)
    assert done.stdout == "b'ACGT\\n' 4\n", done.stderr
    assert "s3://bucket/private: access is denied" in done.stderr


@pytest.mark.parametrize("text", [b"", b'{"files": {"a": [1,', b"\xff\0", b"[]", b"{}", b'{"files": 1}'])
def test_a_damaged_list_of_uploads_is_empty(text, tmp_path):
    (tmp_path / "uploaded.json").write_bytes(text)
    assert read_uploads(tmp_path / "uploaded.json") == {}
