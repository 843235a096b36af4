"""What report.html shows, in headless Chromium."""

import csv
import json
import re
import shutil

import numpy as np
import pytest

from tests.pipelines import lines_of, mpirna, refusal, thorough, vcf_records
from tests.studies import rows_of, write_sheet

AWKWARD = '=<img src="x.png" onerror="alert(1)"> & é'


def chart_titles(page):
    return page.locator("figcaption b").all_inner_texts()


def test_one_sample_of_call(toy, show):
    run = toy.call(2)
    page, records = show(run.folder), [line.split("\t") for line in vcf_records(run["vcf.gz"])]
    assert chart_titles(page) == [
        *("Mean quality of read 1", "Mean quality of read 2", "Reads by GC content", "Reads with adaptor"),
        *("Pairs by insert size", "Coverage along genes", "Bases of read 1", "Bases of read 2", "Where bases lie"),
        "Mapping",
        "Duplicates",
        "Junctions",
        "Substitutions",
        "Quality of calls",
        "Depth of calls",
        "What each rank did",
    ]
    cells = dict(zip(*(page.locator(f"#samples {tag}").all_inner_texts() for tag in ("th", "td")), strict=True))
    assert (cells["Reads"], cells["Calls"]) == ("8,000", str(len(records)))
    assert cells["Junctions"] == str(run["SJ.out.tab"].read_text().count("\n"))
    edited = sum(fields[3:5] + fields[6:7] == ["A", "G", "PASS"] for fields in records)
    assert f"A>G: {edited}" in map(str.strip, page.locator("#variants title").all_text_contents())
    start, end = re.fullmatch(r"chr\d:(\d+)-(\d+) in S", page.locator("#regions td").first.inner_text()).groups()
    assert 0 < int(end) - int(start) < 5000 and cells["Strandedness"] == "unstranded (inferred)"
    tools = json.loads((run.folder / "run.json").read_text())["tools"]
    assert all(f"{tool} {tools[tool]}" in page.inner_text(".methods") for tool in ("STAR", "GATK"))


def named_sheet(plate, folder, count):
    """Small samples of two tissues, which have different cells' reads."""
    names = [AWKWARD, "<\\script><!-- 'x'", *(f"plate{n // 96}_{n % 96}" for n in range(2, count))]
    cells, size = [list(map(lines_of, files)) for files in plate.samples.values()], 1600 if count < 100 else 120
    rng, rows = np.random.default_rng(count), []
    for n, name in enumerate(names):
        start, files = 4 * rng.integers(100), [folder / f"{n}_{mate}.fq" for mate in (1, 2)]
        for file, lines in zip(files, cells[n % 2], strict=True):
            file.write_bytes(b"".join(lines[start : start + size]))
        rows.append((name, files, ["</script>liver", "lung"][n % 2], n))
    return write_sheet(folder / "sheet", rows, ("sample", "fastq_1", "fastq_2", "<b>tissue", "age"))


@pytest.mark.parametrize("count", [2, thorough(50), thorough(2000)])
def test_samples_are_related_and_coloured_and_names_stay_text(plate, show, tmp_path, count):
    page = show(plate.count(2, "--samples", named_sheet(plate, tmp_path, count)).folder)
    assert AWKWARD in page.locator("#samples td:first-child").all_inner_texts()
    assert page.locator("option").all_inner_texts()[:2] == ["<b>tissue", "age"]
    assert page.locator(".legend span").all_inner_texts() == ["</script>liver", "lung"]
    dots = page.locator("#components circle").evaluate_all(
        "dots => dots.sort((one, other) => one.dataset.sample - other.dataset.sample)"
        ".map(dot => [dot.getAttribute('fill'), dot.cx.baseVal.value])"
    )
    assert [colour for colour, _ in dots] == ["#0072b2", "#e69f00"] * (count // 2)
    liver, lung = (np.array([x for _, x in dots[side::2]]) for side in (0, 1))
    assert abs(liver.mean() - lung.mean()) > liver.std() + lung.std()
    page.select_option("select", "age")
    assert page.locator(".legend span").all_inner_texts() == ["0", str(count - 1)]
    page.hover("#correlation canvas")
    assert re.search(r" and .*: -?\d\.\d\d$", page.get_attribute("#correlation canvas", "title"))
    assert page.evaluate("document.documentElement.scrollHeight") < 5000


def test_1000_cells_stay_readable_and_names_stay_text(plate, show, tmp_path):
    out = shutil.copytree(plate.count(2).folder, tmp_path / "out")
    (header, first, *_), rng = rows_of(out / "qc.csv"), np.random.default_rng(0)
    cells = []
    for number, reads in enumerate(rng.uniform(2e5, 2e6, 1000).astype(int)):
        unique = int(reads * rng.uniform(0.75, 0.9))
        own = {"sample": f"plate{number // 96}_{number % 96}", "input_reads": reads, "uniquely_mapped": unique}
        own |= {"multi_mapped": reads // 20, "unmapped": reads - unique - reads // 20, "counted_reads": unique * 3 // 4}
        own |= {"genes_detected": int(9 * reads**0.5 * rng.uniform(0.8, 1.2)), "mito_share": rng.uniform(0.02, 0.1)}
        cells.append(dict(zip(header, first, strict=True)) | own)
    cells[500] |= {"sample": f"'{AWKWARD}", "mito_share": 0.7}
    cells[700] = {"sample": "lost", "status": "failed", "error": "<b>truncated</b>"}
    with (out / "qc.csv").open("w", newline="") as file:
        csv.DictWriter(file, header).writerows([dict(zip(header, header, strict=True)), *cells])
    (out / "qc.h5").unlink()
    mpirna(0, "report", out)

    page = show(out)
    names = page.locator("#samples tbody tr:visible td:first-child")
    assert names.all_inner_texts()[:2] == ["lost", AWKWARD]
    flags = page.locator("#samples td:nth-child(3)").all_inner_texts()
    assert flags[:3] == ["<b>truncated</b>", "Mitochondrial high", ""]
    assert "“Mitochondrial” is high, at 70.0%, where the median is " in page.inner_text("#problems")
    assert {"Genes detected", "Mitochondrial"} <= set(chart_titles(page))
    assert page.evaluate("document.documentElement.scrollHeight") < 5000
    for _ in range(2):
        page.locator("#samples th").get_by_text("Reads", exact=True).click()
    assert names.first.inner_text() == max(cells, key=lambda cell: cell.get("input_reads", 0))["sample"]
    page.fill("input", "PLATE3_")
    assert names.count() == 96


def test_the_command_writes_the_runs_own_report_again(toy, tmp_path):
    for name in ("run.json", "qc.csv", "trace.h5"):
        assert name in refusal(0, "report", tmp_path)
        shutil.copy(toy.call(2).folder / name, tmp_path)
    mpirna(0, "report", tmp_path)
    assert "Mean quality" not in (tmp_path / "report.html").read_text()
    shutil.copy(toy.call(2).folder / "qc.h5", tmp_path)
    mpirna(0, "report", tmp_path)
    assert (tmp_path / "report.html").read_text() == (toy.call(2).folder / "report.html").read_text()

    (tmp_path / "report.html").write_text("<p>The user's own report")
    assert "mpirna did not write this file" in refusal(0, "report", tmp_path)
    assert (tmp_path / "report.html").read_text() == "<p>The user's own report"
