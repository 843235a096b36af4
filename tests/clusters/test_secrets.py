"""Made-up tokens and passwords in every kind of remote input reach the server, and nothing that is written."""

import base64
import gzip
import stat
from contextlib import closing

import pytest

from mpirna.formats.remote.locations import location
from mpirna.formats.remote.secrets import without_secrets
from mpirna.formats.state.journal import Journal
from tests.clusters.web import Web
from tests.pipelines import Output, mpirna, part, refusal, run_stock, script, thorough, vcf_records
from tests.product.release import LAST_COMMIT_THAT_THINNED, Release
from tests.studies import Counted, write_sheet

SECRET = "MADEUP"
PASSWORD = f"{SECRET}password"


@pytest.fixture
def server(tmp_path):
    with closing(Web(tmp_path, "http")) as made:
        made.token = f"{SECRET}token1"
        yield made


def signed(server, path):
    return f"{server.put(path.name, path.read_bytes())}?Expires=1&Signature={server.token}"


def with_password(server, path):
    server.authorization = f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}"
    return server.put(path.name, path.read_bytes()).replace("://", f"://me:{PASSWORD}@")


def files_with_secrets(out):
    def content(path):
        if path.suffix == ".journal":
            return b"".join(Journal(path.parent).values())
        return gzip.decompress(path.read_bytes()) if path.suffix in (".gz", ".bam") else path.read_bytes()

    files = [path for path in out.rglob("*") if path.is_file()]
    assert len(files) > 10
    return [path for path in files if SECRET.encode() in content(path)]


@pytest.mark.parametrize(
    ("address", "safe"),
    [
        ("https://host/a.fq?sig=MADEUP&x=1#MADEUP", "https://host/a.fq"),
        ("https://me:MADEUP@host:8080/a@b.fq", "https://host:8080/a@b.fq"),
        ("https://store:9000/run/a@b.fq?sig=MADEUP", "https://store:9000/run/a@b.fq"),
        ("https://me:MADEUP@host.org:8080/a@b.fq", "https://host.org:8080/a@b.fq"),
        ("https://MADEUP@[::1]/a", "https://[::1]/a"),
        ("https://me:MADE/UP@x@host/a", "https://host/a"),
        ("https://me:MADE?UP@host/a", "https://host/a"),
        ("https://me:2024/MADEUP@host.org/a", "https://host.org/a"),
        ("https://me:2024#MADEUP@host.org/a", "https://host.org/a"),
        ("https://me:p@ss/MADEUP@host.org/a", "https://host.org/a"),
        ("https://store:9000/a?id=me@x.org&Signature=MADEUP", "https://store:9000/a"),
    ],
)
def test_an_address_has_no_secret_as_text(address, safe):
    path = location(address)
    assert {str(path), f"{path}", repr(path)} == {safe, f"WebPath({safe!r})"}
    assert without_secrets(f"cannot read '{address}' at all") == f"cannot read '{safe}' at all"


@pytest.mark.parametrize(
    "words",
    [
        f"--reads ftp://me:{SECRET}@127.0.0.1/a.fq",
        f"--reads s3://key:{SECRET}@bucket/a.fq",
        f"--reads s3://bucket/a.fq?X-Amz-Signature={SECRET}",
        f"--reads a.fq --unknown https://127.0.0.1/a?token={SECRET}",
        f"--reads a.fq --index https://127.0.0.1/a?token={SECRET}",
    ],
)
def test_a_refused_command_line_is_not_repeated_with_its_secrets(words, tmp_path):
    assert SECRET not in refusal(0, "call", "--genome", "g", "--out", tmp_path, *words.split(), status=2)


def test_a_password_that_breaks_its_address_is_in_no_traceback(server, toy, tmp_path):
    address = server.address.replace("://", f"://me:{SECRET}/x@")
    done = mpirna(
        0, "call", "--genome", toy.genome, "--reads", address, "--out", tmp_path / "o", "--debug", check=False
    )
    assert "not a valid address" in done.stderr
    assert SECRET not in done.stderr


@pytest.mark.parametrize("command", [pytest.param("call", marks=pytest.mark.thorough), "count"])
def test_no_secret_is_written_after_success_or_failure_and_a_new_token_redoes_nothing(toy, server, command, tmp_path):
    reads = part(toy.reads, tmp_path, "a", 0, 600)
    (tmp_path / "bad.fq").write_text("@r\nACGT\n+\nII\n")
    (tmp_path / "bed").write_text("chr1\t0\t50000\nchrUn\t0\t1\n")
    (tmp_path / "other.bed").write_text("chr1\t0\t500\n")
    (tmp_path / "spike.fa").write_text(">spike\nACGTTGCA\n")
    bam = toy.call(2, "--reads", *reads, "--stop-after", "align")["bam"]
    files = {"--genome": toy.genome, "--gtf": toy.gtf, "--extra-fasta": tmp_path / "spike.fa"}
    if command == "call":
        files |= dict.fromkeys(["--known-sites", "--dbsnp"], toy.known_sites)
        files |= {"--genotypes": toy.call(2)["vcf.gz"], "--intervals": tmp_path / "bed"}
        files |= dict.fromkeys(["--exclude", "--editing-sites"], tmp_path / "other.bed")
    else:
        files |= {"--sites": toy.known_sites}

    def run(*more_rows):
        rows = [("S", [signed(server, reads[0]), with_password(server, reads[1])], "", signed(server, reads[0]))]
        rows += [("B", [""], signed(server, bam), ""), *more_rows]
        sheet = write_sheet(tmp_path / "sheet", rows, ("sample", "fastq_1", "fastq_2", "bam", "source"))
        words = [word for flag, path in (files | {"--samples": sheet}).items() for word in (flag, signed(server, path))]
        words += ["--identity", "--gene-counts"] if command == "call" else []
        done = mpirna(2, command, *words, "--keep-going", "--out", tmp_path / "out", check=False)
        assert SECRET not in done.stdout + done.stderr
        assert files_with_secrets(tmp_path / "out") == []
        return done

    first = run()
    assert first.returncode == 0, first.stderr
    assert min(sum(counts.values()) for counts in Counted(tmp_path / "out", "").counts.values()) > 100

    server.token = f"{SECRET}token2"
    second = run(("bad", [signed(server, tmp_path / "bad.fq")], "", ""))
    assert "S, B: finished by an earlier run" in second.stderr
    assert f"sample bad: {server.address}/bad.fq, record 1" in second.stderr


def test_files_that_differ_only_in_their_queries_are_told_apart(toy, server, tmp_path):
    """They have one size and one date."""
    server.more_headers = {"Last-Modified": "Thu, 01 Jan 2015 00:00:00 GMT"}
    for name, start in (("a", 0), ("b", 300)):
        lines = part(toy.reads, tmp_path, name, start, start + 300)[0].read_bytes().split(b"\n")
        lines[:-1:4] = [b"@r%03dx" % number for number in range(300)]
        server.put(f"get-{name}", b"\n".join(lines))

    def counts(*names):
        rows = [
            (sample, [f"{server.address}/get?file={name}&Signature={server.token}"])
            for sample, name in zip("xy", names, strict=True)
        ]
        words = ["--genome", toy.genome, "--gtf", toy.gtf, "--index", toy.index, "--out", tmp_path / "out"]
        mpirna(0, "count", *words, "--samples", write_sheet(tmp_path / "sheet", rows))
        return list(Counted(tmp_path / "out", "").counts.values())

    first = counts("a", "b")
    assert counts("b", "a") == first[::-1] != first


def test_only_the_owner_may_read_a_submitted_script_and_print_says_so(toy, server, tmp_path):
    genome = signed(server, toy.genome)
    words = ["call", "--genome", genome, "--reads", signed(server, toy.reads[0]), "--out", tmp_path / "out"]
    (tmp_path / "bin").mkdir()
    script(tmp_path / "bin/sbatch", "echo refused >&2; exit 1")
    for name in ("bash", "readlink", "dirname"):
        (tmp_path / "bin" / name).symlink_to(run_stock("which", name).strip())

    printed = mpirna(0, "submit", "--print", *words, PATH=str(tmp_path / "bin"))
    assert printed.stdout.count(genome) == 2, "both the index job and the run need it"
    assert "only its owner can read it" in printed.stderr
    assert SECRET not in refusal(0, "submit", *words, PATH=str(tmp_path / "bin"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("out/logs/*.sbatch")] == [0o600]


@pytest.mark.parametrize("command", [thorough("call"), thorough("count")])
def test_the_folder_of_an_earlier_release_is_cleaned_and_goes_on(toy, server, command, pytestconfig, tmp_path):
    reads = part(toy.reads, tmp_path, "a", 0, 1500)
    out = tmp_path / "out"

    def words():
        files = ["--genome", signed(server, toy.genome), "--gtf", signed(server, toy.gtf), "--index", toy.index]
        files += ["--reads", *(signed(server, path) for path in reads), "--sample", "S", "--out", out]
        return [command, *files, *(["--calling", "exact"] if command == "call" else [])]

    Release.built_in(pytestconfig.cache.mkdir("release"), LAST_COMMIT_THAT_THINNED).run(*words())
    assert len(files_with_secrets(out)) > 2
    server.token = f"{SECRET}token2"
    assert "S: finished by an earlier run" in mpirna(0, *words()).stderr
    assert files_with_secrets(out) == []
    if command == "call":
        before = vcf_records(Output(out, "")["vcf.gz"])
        assert "so redoing filtering" in mpirna(0, *words(), "--max-fs", 30.001).stderr
        assert vcf_records(Output(out, "")["vcf.gz"]) == before != []
