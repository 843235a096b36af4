import pickle
import random
import subprocess
from contextlib import closing

import pytest

from mpirna.errors import MpirnaError, Problems
from mpirna.formats.fastq.lanes import inspect_lanes
from mpirna.formats.files import identity_of, open_input
from mpirna.formats.remote import web
from mpirna.formats.remote.locations import location, with_secrets
from mpirna.formats.samples.sheet import read_sample_sheet
from tests.clusters.results import SMALL_STEPS, results_in
from tests.clusters.web import Web
from tests.pipelines import Output, assert_same_records, mpirna, refusal, thorough

CONTENT = random.Random(0).randbytes(300_000)
DATE = {"Last-Modified": "Thu, 01 Jan 2015 00:00:00 GMT"}


@pytest.fixture
def server(request, tmp_path, monkeypatch):
    monkeypatch.setattr(web, "PAUSES_BEFORE_RETRIES", (0, 0, 0))
    web._status_of.cache_clear()
    with closing(Web(tmp_path, getattr(request, "param", "https"))) as made:
        monkeypatch.setenv("SSL_CERT_FILE", made.variables["SSL_CERT_FILE"])
        yield made


def content_of(address):
    with open_input(location(address)) as stream:
        return stream.read()


@pytest.mark.parametrize("sends_parts", [True, False])
@pytest.mark.parametrize("server", ["https", "http"], indirect=True)
def test_a_file_is_read_whole_in_spite_of_faults(server, sends_parts):
    address, server.sends_parts = server.put("a é.fq", CONTENT), sends_parts
    server.faults = [503, None, "cut", 429, "cut"]
    assert content_of(address) == CONTENT
    assert not server.faults
    with pickle.loads(pickle.dumps(location(f"{server.address}/moved/a%20%C3%A9.fq?key=1"))).open("rb") as file:
        file.seek(200_000)
        assert (file.read(10), file.tell()) == (CONTENT[200_000:200_010], 200_010)
    assert content_of(server.put("empty", b"")) == b""


@pytest.mark.parametrize(
    ("faults", "cause"),
    [([404], "No such file"), ([403], "access is denied"), ([None, "cut", 500, 500, 500], "cannot be fetched.*500")],
)
def test_a_failure_is_named(server, faults, cause):
    server.faults = list(faults)
    with pytest.raises(MpirnaError, match=f"{server.address}/a: {cause}"):
        content_of(server.put("a", CONTENT))


def test_what_cannot_be_trusted_is_refused(server, monkeypatch):
    monkeypatch.setattr(web, "MAX_SKIPPED_BYTES", 10)
    server.sends_parts = False
    with location(address := server.put("a", CONTENT)).open("rb") as file, pytest.raises(MpirnaError, match="a part"):
        file.seek(11)
        file.read()
    with pytest.raises(MpirnaError, match="changed during the run"):
        content_of(server.put("a", CONTENT[1:]))
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(MpirnaError, match="certificate is not trusted"):
        content_of(address)


@pytest.mark.parametrize(
    ("before", "after", "content"),
    [
        (DATE, {"Last-Modified": "Fri, 02 Jan 2015 00:00:00 GMT"}, b"old"),
        ({"ETag": '"1"'}, {"ETag": '"2"'}, b"old"),
        ({}, {}, b"new"),
    ],
)
def test_a_later_run_sees_whether_a_file_has_changed(server, before, after, content):
    def identity(headers, content):
        web._status_of.cache_clear()
        server.more_headers = headers
        return identity_of(location(server.put("a", content)))

    assert identity(before, b"old") == identity(before, b"old") != identity(after, content)


@pytest.mark.parametrize("text", ["sample,fastq_1,fastq_2\nx,{0}/x_1.fq?k=1,x_2.fq", "{0}/x_1.fq?k=1 x_2.fq"])
def test_a_sheet_names_addresses_and_its_neighbours(server, text):
    sheet = location(server.put("sheet", text.format(server.address).encode()))
    (entry,) = read_sample_sheet(sheet, Problems())
    assert (entry.name, *map(with_secrets, entry.files)) == (
        "x",
        f"{server.address}/x_1.fq?k=1",
        f"{server.address}/x_2.fq",
    )


def test_a_mate_may_be_on_disk(server):
    first, second = (location(server.put(name, b"@r\nA\n+\n5\n")) for name in "ab")
    for files in ([first, second], [first, server.folder / "b"], [server.folder / "a", second]):
        assert inspect_lanes([files], 0, None)[0].is_paired
    with pytest.raises(MpirnaError, match="given as both mates"):
        inspect_lanes([[first, first]], 0, None)


@pytest.mark.parametrize("command", [thorough("call"), "count"])
def test_inputs_from_the_web_give_the_local_result(jobs, server, command, tmp_path):
    toy, server.more_headers = jobs.toy, DATE
    files = [*jobs.folder.iterdir(), toy.genome, toy.gtf, toy.known_sites]
    addresses = {path: server.put(path.name, path.read_bytes()) for path in files}
    arguments = [*(addresses.get(word, word) for word in jobs.arguments(command)), "--out", tmp_path / "out"]
    mpirna(2, *arguments, limits=SMALL_STEPS)
    assert results_in(tmp_path / "out") == jobs.expected(command)


@pytest.mark.thorough
def test_bam_and_cram_are_read_in_pieces(toy, server, tmp_path):
    first = toy.call(2)
    cram = subprocess.check_output(["samtools", "view", "-C", "-T", toy.plain_genome, first["bam"]])
    rows = [f"S,{server.put('x.bam', first['bam'].read_bytes())}", f"C,{server.put('x.cram', cram)}"]
    (tmp_path / "sheet").write_text("\n".join(["sample,bam", *rows]))
    options = ["--samples", tmp_path / "sheet", "--out", tmp_path / "out"]
    mpirna(2, "call", *toy.reference, *options, limits={"span_bytes": 200_000})
    assert_same_records(Output(tmp_path / "out", ""), first, ["recal.table"])
    assert Output(tmp_path / "out", "", "C")["recal.table"].read_text() == first["recal.table"].read_text()


@pytest.mark.parametrize(
    "words",
    [
        "call --reads r --out {web}",
        thorough("call --reads r --out {disk} --index {web}"),
        thorough("index --out {web}"),
        thorough("submit --print index --out {web}"),
    ],
)
def test_an_address_is_no_folder(server, words, tmp_path):
    words = words.format(web=f"{server.address}/x", disk=tmp_path / "out").split()
    assert "a web address cannot be listed or written" in refusal(0, *words, "--genome", "g", status=2)
