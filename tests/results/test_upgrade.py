"""What is taken for ours, and cleaned, in a folder of mpirna 0.1."""

import json

import pytest

from mpirna.formats.state.markers import Marker
from mpirna.results import upgrade

SHEET = "sample,fastq_1\nS,https://host.org/my reads.fq?token=MADEUP\n"


@pytest.fixture
def out(tmp_path):
    (tmp_path / ".mpirna").mkdir()
    (tmp_path / "run.json").write_text(json.dumps({"command": "count", "tables": ["samples.csv"]}))
    (tmp_path / "samples.csv").write_text(SHEET)
    note = Marker.of({}, [tmp_path / "samples.csv"], tmp_path, None)
    (tmp_path / ".mpirna" / "wrote-samples.csv").write_bytes(note.text())
    return tmp_path


def clean(out):
    results = upgrade.results_on_disk(out, "count")
    upgrade.remove_secrets(out, results)
    return results


def test_our_table_of_samples_loses_its_secrets(out):
    assert "samples.csv" in clean(out)
    assert (out / "samples.csv").read_text() == "sample,fastq_1\nS,https://host.org/my reads.fq\n"


def test_a_sheet_that_the_user_saved_over_it_stays_as_it_is(out):
    (out / "samples.csv").write_text(SHEET + "T,t.fq\n")
    assert "samples.csv" not in clean(out)
    assert (out / "samples.csv").read_text() == SHEET + "T,t.fq\n"


def test_the_log_of_a_first_run_that_failed_loses_its_secrets(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "mpirna.log").write_text("cannot read https://host.org/a.fq?token=MADEUP at all\n")
    clean(tmp_path)
    assert (tmp_path / "logs" / "mpirna.log").read_text() == "cannot read https://host.org/a.fq at all\n"


def test_the_methods_of_the_report_lose_the_queries_in_their_file_names(out):
    options = {"genome": "https://host.org/g.fa?a=1&sig=MADEUP", "known_sites": ["https://host.org/k.vcf?sig=x/MADEUP"]}
    (out / "run.json").write_text(json.dumps({"command": "count", "options": options}))
    (out / "report.html").write_text("<p>The genome g.fa?a=1&amp;sig=MADEUP and the sites MADEUP.</p>")
    clean(out)
    assert (out / "report.html").read_text() == "<p>The genome g.fa and the sites k.vcf.</p>"
