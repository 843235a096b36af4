"""Files as people bring them give the clean files' results, and bad ones a message, on several ranks."""

import bz2
import gzip
import lzma
import os
import re
import shutil
import subprocess
import threading
from itertools import chain

import numpy as np
import pysam
import pytest

from mpirna.formats import zstd
from mpirna.formats.vcf import write_compressed
from tests.pipelines import (
    Output,
    assert_concordant,
    command,
    environment,
    lines_of,
    mpirna,
    refusal,
    run_stock,
    script,
    vcf_records,
)
from tests.studies import write_sheet

TO_PHRED_64 = bytes(min(byte + 31, 255) if byte != 10 else 10 for byte in range(256))


def records_of(path):
    lines = lines_of(path)
    return [lines[at : at + 4] for at in range(0, len(lines), 4)]


def text_of(records):
    return b"".join(chain(*records))


def interleaved(reads):
    return text_of(chain(*zip(*map(records_of, reads), strict=True)))


def renamed(records, pattern, mate):
    return text_of([f"@{pattern.format(n=n, mate=mate)}\n".encode(), *rest] for n, (_, *rest) in enumerate(records, 1))


def as_gff3(gtf):
    lines, genes = ["##gff-version 3"], set()
    for *fields, attributes in (line.split("\t") for line in gtf.read_text().splitlines()):
        gene, transcript = re.findall(r'"(\w+)"', attributes)
        features = {"gene": f"ID={gene}", "mRNA": f"ID={transcript};Parent={gene}"} if gene not in genes else {}
        features["exon"] = f"Parent={transcript}"
        lines += ["\t".join([*fields[:2], kind, *fields[3:], text]) for kind, text in features.items()]
        genes.add(gene)
    return "".join(f"{line}\r\n" for line in lines).encode()


def write_when_read(pipe, content):
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    return pipe


def test_every_form_of_reads_in_a_spreadsheets_sheet_gives_the_clean_counts(plate, tmp_path):
    clean = plate.samples["cell1"]

    def bgzip(records, _):
        write_compressed(tmp_path / "bgzip", [text_of(records)])
        return (tmp_path / "bgzip").read_bytes()

    forms = {
        "plain, with CRLF": lambda records, _: text_of(records).replace(b"\n", b"\r\n"),
        "no final newline": lambda records, _: text_of(records)[:-1],
        "gzip members": lambda records, _: b"".join(
            gzip.compress(text_of(records[n : n + 99])) for n in range(0, 9999, 99)
        ),
        "-bgzip": bgzip,
        "=bzip2": lambda records, _: bz2.compress(text_of(records)),
        "'xz'": lambda records, _: lzma.compress(text_of(records)),
        '"zstd" é': lambda records, _: zstd.compress(text_of(records)),
        "slash": lambda records, mate: renamed(records, "r{n}#0/{mate}", mate),
        "Casava": lambda records, mate: renamed(records, "M:1:F:1:1:{n}:7 {mate}:N:0:ACGT", mate),
        "SRA": lambda records, mate: renamed(records, "SRR1.{n}.{mate} {n} length=101", mate),
        "Phred+64": lambda records, _: text_of([*record[:3], record[3].translate(TO_PHRED_64)] for record in records),
    }
    files = {name: [f"{name} {mate}" for mate in (1, 2)] for name in forms}
    for name, form in forms.items():
        for mate, path in enumerate(clean, 1):
            (tmp_path / files[name][mate - 1]).write_bytes(form(records_of(path), mate))
    (tmp_path / "both").write_bytes(interleaved(clean))
    files["interleaved"] = ["both", ""]
    files["pipes"] = [write_when_read(tmp_path / path.name, path.read_bytes()).name for path in clean]
    rows = (";".join('"' + cell.replace('"', '""') + '"' for cell in [name, *own, "x"]) for name, own in files.items())
    sheet = "\ufeffPlate 7;;;\r\n;;;\r\n Sample ;FASTQ_1;Fastq_2;Note\r\n" + "\r\n;;;\r\n".join(rows)
    (tmp_path / "sheet.csv").write_text(sheet)
    (tmp_path / "genes.gff3.gz").write_bytes(gzip.compress(as_gff3(plate.gtf)))

    ours = plate.count(
        3, "--samples", tmp_path / "sheet.csv", "--gtf", tmp_path / "genes.gff3.gz", "--chunk-reads", 300
    )
    assert list(ours.counts) == [f"'{name}" if name[0] in "=-" else name for name in files]
    assert list(ours.counts.values()) == [plate.serial(clean).counts] * len(files)
    assert "interleaved: the reads are interleaved pairs" in ours.messages


def test_trimmed_reads_of_mixed_and_zero_lengths(plate, tmp_path):
    """Stock STAR cannot read an empty read, so the serial run gets an N for it."""
    lengths = np.random.default_rng(1).choice([0, 1, 20, 50, 101, 101], (2, 9999))
    files = {}
    for name, (base, quality) in {"ours": (b"", b""), "serial": (b"N", b"!")}.items():
        files[name] = [tmp_path / f"{name}{mate}" for mate in (1, 2)]
        for path, source, own in zip(files[name], plate.samples["cell1"], lengths, strict=True):
            cut = (
                [head, (bases[:length] or base) + b"\n", plus, (qualities[:length] or quality) + b"\n"]
                for (head, bases, plus, qualities), length in zip(records_of(source), own, strict=False)
            )
            path.write_bytes(text_of(cut))
    ours = plate.count(2, "--reads", *files["ours"], "--sample", "S", "--chunk-reads", 300).counts["S"]
    assert ours == plate.serial(files["serial"]).counts
    assert sum(ours.values()) > 100


def test_a_messy_reference_pairs_on_stdin_and_few_open_files_give_the_clean_calls(toy, tmp_path):
    (folder := tmp_path / "reference").mkdir()
    contigs = (contig.split() for contig in toy.genome.read_text().split(">")[1:])
    wrapped = (f">{name} a note\r\n" + re.sub(r"(.{60})", "\\1\r\n", f"{bases.lower()}RYKM") for name, bases in contigs)
    (folder / "genome").write_bytes(lzma.compress("\r\n".join(wrapped).encode()))
    (folder / "genes").write_bytes(bz2.compress(as_gff3(toy.gtf)))
    (folder / "known").write_bytes(re.sub(rb"##contig.*\n", b"", gzip.decompress(toy.known_sites.read_bytes())))
    folder.chmod(0o555)
    arguments = ["--genome", folder / "genome", "--gtf", folder / "genes", "--known-sites", folder / "known"]
    arguments += ["--reads", "-", "--sample", "S", "--out", tmp_path / "out"]
    arguments += ["--star", script(tmp_path / "STAR", f'ulimit -n > {tmp_path}/limit; exec STAR "$@"')]
    words = ["prlimit", "--nofile=200:1024", *command(2, "call", *arguments)]
    done = subprocess.run(words, input=interleaved(toy.reads), env=environment(), capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    ours, clean = Output(tmp_path / "out", ""), toy.call(2)
    assert vcf_records(ours["vcf.gz"]) == vcf_records(clean["vcf.gz"])
    assert ours["recal.table"].read_text() == clean["recal.table"].read_text()
    assert sorted(path.name for path in folder.iterdir()) == ["genes", "genome", "known"]
    assert (tmp_path / "limit").read_text() == "1024\n"


@pytest.mark.thorough
def test_100_000_scaffolds(toy, tmp_path):
    bases = np.frombuffer(b"ACGT", np.uint8)[np.random.default_rng(0).integers(4, size=(100_000, 20))]
    scaffolds = b"".join(b">s%d\n%b\n" % (n, row.tobytes()) for n, row in enumerate(bases))
    (tmp_path / "genome.fa").write_bytes(toy.genome.read_bytes() + scaffolds)
    arguments = ["--genome", tmp_path / "genome.fa", "--gtf", toy.gtf, "--known-sites", toy.known_sites]
    arguments += ["--reads", *toy.reads, "--sample", "S", "--out", tmp_path / "out"]
    mpirna(2, "call", *arguments)
    assert_concordant(toy.call(2)["vcf.gz"], Output(tmp_path / "out", "")["vcf.gz"])
    (index,) = tmp_path.glob("out/index/star-*/Genome")
    assert index.stat().st_size < 1 << 29


@pytest.mark.thorough
@pytest.mark.parametrize("source", ["alignments", "reads"])
def test_a_contig_too_long_for_bai_and_tbi(toy, tmp_path, source):
    """chr1 gets 2^29 Ns in front."""
    shift, clean = 1 << 29, toy.call(2)

    def shifted(lines, *columns):
        for fields in (line.split("\t") for line in lines):
            for contig, position in columns:
                if (fields[columns[0][0]] if fields[contig] == "=" else fields[contig]) == "chr1":
                    fields[position] = str(int(fields[position]) + shift)
            yield "\t".join(fields)

    with (tmp_path / "genome.fa").open("wb") as fasta:
        fasta.writelines([b">chr1\n", *[b"N" * 2**20 + b"\n"] * 2**9, toy.genome.read_bytes().partition(b"\n")[2]])
    (tmp_path / "known.vcf").write_text(
        "".join(["##fileformat=VCFv4.2\n", *shifted(vcf_records(toy.known_sites), (0, 1))])
    )
    if source == "reads":
        (tmp_path / "genes.gtf").write_text("".join(shifted(toy.gtf.read_text().splitlines(True), (0, 3), (0, 4))))
        inputs = ["--gtf", tmp_path / "genes.gtf", "--reads", *toy.reads]
    else:
        header = pysam.view("-H", str(clean["bam"]))
        header = re.sub(r"(?<=SN:chr1\tLN:)\d+", lambda length: str(int(length[0]) + shift), header)
        records = shifted(pysam.view(str(clean["bam"])).splitlines(True), (2, 3), (6, 7))
        (tmp_path / "given.sam").write_text("".join([header, *records]))
        run_stock("samtools", "view", "-b", "-o", tmp_path / "given.bam", tmp_path / "given.sam")
        inputs = ["--bam", tmp_path / "given.bam"]
    arguments = ["--genome", tmp_path / "genome.fa", "--known-sites", tmp_path / "known.vcf", "--sample", "S"]
    mpirna(2, "call", *arguments, *inputs, "--out", tmp_path / "out")
    ours = Output(tmp_path / "out", "")
    assert vcf_records(ours["vcf.gz"]) == list(shifted(vcf_records(clean["vcf.gz"]), (0, 1)))
    assert sorted(path.name for path in ours["bam"].parent.glob("*.???.*i")) == ["S.bam.csi", "S.vcf.gz.csi"]
    for tool, options, suffix in [("samtools", "-c", "bam"), ("bcftools", "-H", "vcf.gz")]:
        far, near = (
            run_stock(tool, "view", options, run[suffix], at) for run, at in [(ours, f"chr1:{shift}-"), (clean, "chr1")]
        )
        assert far == near if suffix == "bam" else far.count("\n") == near.count("\n") > 0
    shutil.rmtree(tmp_path)


def test_all_invalid_files_of_the_format_suite_are_named_with_their_place(plate, public_data, tmp_path):
    files = sorted((public_data.root / "fastq-formats").glob("error_*"))
    files.remove(files[0].with_name("error_diff_ids.fastq"))  # Only its '+' line differs, which aligners ignore.
    sheet = write_sheet(tmp_path / "sheet", [(file.stem, [file]) for file in files])
    message = refusal(3, *plate.arguments(tmp_path / "out"), "--samples", sheet)
    assert len(files) > 20
    assert all(re.search(rf"{file.name}, record \d", message) for file in files)


def other_genome(toy, folder):
    (folder / "other.fa").write_bytes(toy.genome.read_bytes().translate(bytes.maketrans(b"ACGT", b"CGTA")))
    return ["--genome", folder / "other.fa"]


def old_index(toy, folder):
    parameters = shutil.copytree(toy.index, folder / "index") / "genomeParameters.txt"
    parameters.write_text(re.sub(r"versionGenome\t.*", "versionGenome\t20201", parameters.read_text()))
    return ["--index", folder / "index"]


def other_build(toy, folder):
    records = (line.split("\t", 2) for line in vcf_records(toy.known_sites))
    moved = "".join(f"{contig}\t{int(position) + 7}\t{rest}" for contig, position, rest in records)
    (folder / "other.vcf").write_text(f"##fileformat=VCFv4.2\n{moved}")
    return ["--known-sites", folder / "other.vcf"]


def ambiguous_qualities(_, folder):
    (folder / "reads").write_text("@a\nAC\n+\nFP\n")
    return ["--reads", folder / "reads"]


def bad_pipe(_, folder):
    return ["--reads", write_when_read(folder / "pipe", b"@a\nAC\n+\nF\n")]


def forgotten_pipe(_, folder):
    os.mkfifo(folder / "pipe")
    return ["--reads", folder / "pipe"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (other_genome, "other bases. Build one with 'mpirna index'"),
        (old_index, "the index has format 20201, but this STAR reads 2.7.4a. Build one"),
        (other_build, "REF alleles are not the genome's bases. Use a file that was made for the same build"),
        (ambiguous_qualities, "Set --quality-offset"),
        (bad_pipe, "/pipe, record 1: it has more or fewer qualities"),
        (forgotten_pipe, "/pipe: no program has opened this pipe"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_refusals_before_alignment(toy, tmp_path, options, cause):
    arguments = ["call", "--genome", toy.genome, "--index", toy.index, "--out", tmp_path / "out"]
    arguments += options(toy, tmp_path)
    arguments += [] if "--reads" in arguments else ["--reads", *toy.reads]
    assert cause in refusal(2, *arguments, limits={"silence_seconds": 3})
    assert not any("pass 1" in log.read_text() for log in tmp_path.glob("out/logs/mpirna.log"))


def test_a_sample_of_both_layouts_and_a_name_that_leads_outside(plate, tmp_path):
    one, two, *_ = plate.samples.values()
    for rows, cause in [
        ([("a", one), ("a", two[:1])], "is paired, but"),
        ([("../../a", one)], "cannot be '.' or '..'"),
    ]:
        assert cause in refusal(2, *plate.arguments(tmp_path / "out"), "--samples", write_sheet(tmp_path / "s", rows))
