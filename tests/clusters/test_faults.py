"""The fault campaign. A few cases always run, and `bin/test -m campaign -rP` runs all."""

from dataclasses import replace

import pytest

from tests.clusters.faults import Trial, all_cases

ALWAYS = {"droplets, align: SIGKILL to STAR", "count, align: full output disk", "count, align: cut link"}
CASES = [pytest.param(case, marks=[] if str(case) in ALWAYS else pytest.mark.campaign) for case in all_cases()]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_no_hang_no_wrong_output_no_leak_and_a_rerun_gives_the_result(case, jobs, hosts, host_s3, tmp_path):
    s3 = host_s3() if "S3" in case.fault else None
    for seed in range(4):
        folder = tmp_path / f"run{seed}"
        folder.mkdir()
        outcome = Trial(replace(case, seed=seed), jobs, hosts, s3, folder).run()
        if outcome != "missed":
            break
    print(f"outcome: {outcome}")
    assert outcome != "missed"
