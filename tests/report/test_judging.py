"""Deciding which samples to keep, in headless Chromium, from the reports of real runs."""

import json
import re
from collections import Counter

import numpy as np
import pytest

from mpirna.formats.qc_store import QcStore
from tests.commands.test_alleles import table
from tests.commands.test_identity import HEADER, files_of
from tests.once import made_once
from tests.pipelines import Output, lines_of, mpirna, part, refusal, vcf_records
from tests.studies import Counted, write_sheet

COLUMNS = ("sample", "fastq_1", "fastq_2", "batch")


@pytest.fixture(scope="module")
def real_plate(studies):
    """Twelve pieces of the fly libraries. The file of one is cut short, and another has few reads."""
    fly = studies["fly"]

    def run(folder):
        rows = []
        for number in range(12):
            start = 3000 * (number // 4)
            stop = start + (30 if number == 9 else 3000)
            files = part(fly.samples[f"s{number % 4 + 1}"], folder, f"cell{number}", start, stop)
            rows.append((f"cell{number}", files, f"batch {number % 4 // 2}"))
        damaged = rows[5][1][1]
        damaged.write_bytes(damaged.read_bytes()[:-30])
        options = ["--samples", write_sheet(folder / "sheet", rows, COLUMNS), "--keep-going", "--transcripts"]
        assert "cell5" in refusal(2, *fly.arguments(folder / "out"), *options, "--junction-counts")

    return made_once(fly.data.work / "plate-with-a-failure", run) / "out"


def column_of(page, title, within="#samples"):
    """The cells of a table's column, by sample."""
    column = page.locator(f"{within} th").all_inner_texts().index(title) + 1
    names, cells = (page.locator(f"{within} td:nth-child({place})").all_inner_texts() for place in (1, column))
    return dict(zip(names, cells, strict=True))


def chart(page, title):
    return page.locator("figure").filter(has=page.get_by_text(title, exact=True).and_(page.locator("figcaption b")))


def colours_by_sample(page):
    """All the colours that each sample has anywhere, as the browser paints them."""
    pairs = page.locator("[data-sample]").evaluate_all(
        """elements => elements.map(element => [element.dataset.sample, {
            button: getComputedStyle(element, "::before").backgroundColor,
            polyline: getComputedStyle(element).stroke,
        }[element.localName] ?? getComputedStyle(element).fill])"""
    )
    return {int(sample): {colour for other, colour in pairs if other == sample} for sample, _ in pairs}


def assert_every_figure_is_explained(page):
    explanations = page.locator("figure:not(#timeline figure)").evaluate_all(
        "figures => figures.map(figure => figure.querySelector('.about')?.textContent ?? figure.textContent.trim())"
    )
    assert [text for text in explanations if "usual" not in text] == []
    assert page.locator("#meanings dt").all_text_contents() == page.locator("#samples th[data-key]").all_inner_texts()
    assert all("usual" in text for text in page.locator("#meanings dd").all_text_contents())


def test_the_first_lines_count_failed_flagged_and_fine_samples_as_the_table_does(real_plate, show):
    page = show(real_plate)
    statuses = column_of(page, "Status")
    counts = Counter(statuses.values())
    assert (statuses["cell5"], statuses["cell9"], counts["Failed"]) == ("Failed", "Flagged", 1)
    numbers = list(map(int, re.findall(r"\d+", page.inner_text("#summary"))))
    assert numbers == [12, 1, counts["Flagged"], counts["Fine"]]
    assert page.locator("#problems button").all_inner_texts() == [name for name in statuses if statuses[name] != "Fine"]
    assert re.match(r"cell5 failed: .*cell5_1\.fq", page.locator("#problems li").first.inner_text())
    assert page.locator("#problems li").first.bounding_box()["y"] < 250
    assert "found none" not in page.inner_text("body")
    assert {"Transcripts detected", "Annotated junctions"} <= set(page.locator("#transcripts b").all_inner_texts())
    assert_every_figure_is_explained(page)


def test_a_sample_has_one_colour_and_is_marked_everywhere(real_plate, show):
    page = show(real_plate)
    for choice, colour_count in (("Status", 3), ("batch", 3)):
        page.select_option("select", choice)
        colours = colours_by_sample(page)
        assert [len(found) for found in colours.values()] == [1] * 12
        assert len(set().union(*colours.values())) == colour_count

    def assert_marked(name):
        charts = page.locator("figure:has(svg[data-kind])")
        assert charts.count() > 15
        assert {text.partition(":")[0] for text in charts.locator("output").all_inner_texts()} == {name}
        assert page.locator(".marker:not(:empty)").count() == charts.count()
        assert page.locator("#samples .picked").all_inner_texts() == [page.inner_text("#picked")] == [name]

    page.locator("#samples").get_by_role("button", name="cell7", exact=True).click()
    assert_marked("cell7")
    assert chart(page, "Reads").locator("output").inner_text() == "cell7: 3,000"
    # The marked curve is that sample's own.
    curves = chart(page, "Reads by GC content")
    drawn, marked = (
        np.array(re.split("[ ,]", curves.locator(selector).get_attribute("points")), float)
        for selector in ("[data-sample='7']", ".marker polyline:last-child")
    )
    assert marked == pytest.approx(drawn, abs=0.5)

    chart(page, "Genes detected").locator("rect[data-sample='2']").tap()
    assert_marked("cell2")
    page.keyboard.press("Escape")
    assert page.locator(".picked, .marker *").count() == 0


def test_components_and_correlations_can_be_read_by_keyboard_and_touch(real_plate, show):
    page = show(real_plate)
    store = QcStore.read(real_plate / "qc.h5")
    left_to_right = [store.samples[index] for index in np.argsort(store.relations["components"][:, 0])]
    page.locator("#components svg").focus()
    for name in left_to_right[:3]:
        page.keyboard.press("ArrowRight")
        assert page.inner_text("#components output") == name
    page.locator("#components circle[data-sample='9']").tap()
    assert page.inner_text("#components output") == "cell9"
    page.keyboard.press("Escape")

    def assert_reads(row, column):
        names = [store.samples[int(store.relations["correlated"][place])] for place in (row, column)]
        pair, value = page.inner_text("#correlation output").split(": ")
        assert pair == " and ".join(names)
        assert float(value) == pytest.approx(store.relations["correlations"][row, column], abs=0.008)

    canvas = page.locator("#correlation canvas")
    canvas.focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert_reads(1, 2)
    width = canvas.bounding_box()["width"]
    canvas.tap(position={"x": 0.28 * width, "y": 0.99 * width})
    assert_reads(10, 0)


def test_the_control_and_the_charts_agree_after_going_back(real_plate, show):
    page = show(real_plate)
    by_choice = {}
    for choice in ("batch", "Status"):
        page.select_option("select", choice)
        by_choice[choice] = colours_by_sample(page)
    assert by_choice["batch"] != by_choice["Status"]
    page.fill("input", "cell1")
    page.goto("about:blank")
    page.go_back()
    assert colours_by_sample(page) == by_choice[page.input_value("select")]
    assert page.locator("#samples tbody tr:visible").count() == (3 if page.input_value("input") else 12)


def test_names_stay_in_sight_on_a_phone_and_few_samples_have_a_filter_box(plate, show):
    page = show(plate.count(2).folder)
    assert page.inner_text("#summary") == "Of 4 samples, 0 failed, 0 are flagged and 4 are fine."
    assert len(set().union(*colours_by_sample(page).values())) == 4
    page.set_viewport_size({"width": 390, "height": 800})
    name = page.locator("#samples td").first
    left = name.bounding_box()["x"]
    assert page.locator("#samples .scroll").evaluate("box => { box.scrollLeft = 9999; return box.scrollLeft }") > 500
    assert name.bounding_box()["x"] == left
    name.get_by_role("button").tap()
    assert page.inner_text("#picked") == "cell1"
    page.fill("input", "cell3")
    assert page.locator("#samples tbody tr:visible").count() == 1


def test_a_warning_about_a_setting_flags_no_sample(plate):
    run = plate.count(0, "--reads", plate.samples["cell1"][0], "--transcripts", "--bigwig-strands")
    page = (run.folder / "report.html").read_text()
    assert "single reads, whose fragments are taken" in page
    assert "0 are flagged and 1 is fine" in page


def assert_calls_by_filter(page, run, samples):
    titles = page.locator("#filters th").all_inner_texts()[2:]
    for sample in samples:
        filters = (record.split("\t")[6] for record in vcf_records(run.of(sample)["vcf.gz"]))
        expected = Counter(name for names in filters for name in names.split(";"))
        shown = {title: int(column_of(page, title, "#filters")[sample].replace(",", "")) for title in titles}
        assert +Counter(shown) == expected
    return titles


def test_calls_are_counted_by_filter_and_the_methods_cite_what_ran(toy, show):
    run = toy.call(2)
    page = show(run.folder)
    assert_calls_by_filter(page, run, ["S"])
    assert "--flag-editing would filter" in page.inner_text("#variants")
    methods = page.inner_text(".methods")
    citations = re.findall(r"\(([^()]*), (\d{4})\)", methods)
    references = [
        re.match(r"(.*?) \((\d{4})\).* doi:10\.", text).groups()
        for text in page.locator("#references li").all_inner_texts()
    ]
    assert sorted(citations) == references
    assert [authors for authors, _ in references] == ["Dobin et al.", "McKenna et al.", "Poplin et al."]
    assert_every_figure_is_explained(page)


@pytest.mark.thorough
def test_a_droplet_librarys_labels_fit_it(pbmc, show):
    run = pbmc.count(2)
    page = show(run.folder)
    titles = page.locator("figcaption b").all_inner_texts()
    assert {"Mean quality of the cDNA read", "Bases of the cDNA read", "Molecules in S"} <= set(titles)
    assert not re.search("read [12]|Reads or pairs", page.inner_text("body"))
    assert "cDNA read" in json.loads((run.folder / "multiqc/quality_1_mqc.json").read_text())["section_name"]
    assert column_of(page, "Molecules from introns") == {"S": f"{float(run.qc['S']['intronic_molecule_share']):.1%}"}
    assert_every_figure_is_explained(page)


@pytest.mark.thorough
def test_a_swap_among_real_libraries_has_its_evidence_and_the_advice_works(public_data, show, tmp_path):
    """All four libraries are NA12878's, and the sheet gives one of them to somebody else."""
    data = public_data["gm12878"]
    libraries = [
        "gm12878/ENCSR000COQ1",
        "gm12878/ENCSR000COQ2",
        "more-libraries/ENCSR000COR2",
        "more-libraries/ENCSR000CPO2",
    ]

    def run_with(last_label):
        labels = ["NA12878", "NA12878", "NA12878", last_label]
        rows = [(name[-4:], files_of(public_data, name), label) for name, label in zip(libraries, labels, strict=True)]
        options = ["--samples", write_sheet(tmp_path / "sheet", rows, HEADER), "--identity", "--filters", "rna"]
        return Output(tmp_path / "out", mpirna(2, "call", *data.reference, *options, "--out", tmp_path / "out").stderr)

    run = run_with("NA19240")
    page = show(run.folder)
    assert page.locator("#problems li:has(a[href='#swaps']) button").all_inner_texts() == ["CPO2"]
    (text,) = page.locator(".swap p").all_inner_texts()
    assert text.startswith("CPO2: Its label NA19240 is likely wrong: it looks like a sample of NA12878.")
    assert "change its individual to NA12878 in the sheet" in text
    pairs = [pair for pair in table(run.folder / "identity.csv") if pair["sample_2"] == "CPO2"]
    for title, key in (("LOD", "lod"), ("Sites", "sites"), ("Sites that differ", "differing_sites")):
        assert column_of(page, title, ".swap") == {f"{pair['sample_1']}, labelled NA12878": pair[key] for pair in pairs}
    assert {"RnaEditing", "OneFragment"} <= set(assert_calls_by_filter(page, run, Counted(run.folder, "").qc))
    assert "--flag-editing" not in page.inner_text("body")
    assert_every_figure_is_explained(page)

    mended = run_with("NA12878")
    assert not mended.stages() & {"pass 1", "pass 2", "call"}
    assert 'id="swaps"' not in (mended.folder / "report.html").read_text()


@pytest.mark.thorough
def test_10000_samples_take_under_20_mb_and_any_can_be_picked(studies, show, tmp_path):
    fly = studies["fly"]
    rng = np.random.default_rng(0)
    mates = [lines_of(file) for file in fly.samples["s1"]]
    rows = []
    for number in range(10_000):
        start = 4 * rng.integers(10_000)
        files = [tmp_path / f"{number}_{mate}.fq" for mate in (1, 2)]
        for file, lines in zip(files, mates, strict=True):
            file.write_bytes(b"".join(lines[start : start + 240]))
        rows.append((f"plate{number // 384}_well{number % 384}", files, f"batch {number // 384}"))
    out = tmp_path / "out"
    mpirna(2, *fly.arguments(out), "--samples", write_sheet(tmp_path / "sheet", rows, COLUMNS), seconds=1800)
    patterns = ("report.html", "multiqc/*", "logs/star/*", "counts.summary")
    sizes = {pattern: sum(path.stat().st_size for path in out.glob(pattern)) for pattern in patterns}
    print(sizes)
    assert sum(sizes.values()) < 20e6
    assert len(json.loads((out / "multiqc/library_mqc.json").read_text())["data"]) == 10_000

    page = show(out)
    assert page.locator("#samples tbody tr").count() == 10_000
    page.fill("input", "plate20_well301")
    page.locator("#samples tbody button:visible").click()
    assert chart(page, "Mean quality of read 1").locator(".marker polyline").count() == 2
    assert page.inner_text("#components output") == "plate20_well301"
