"""B1 in one go, and then killed halfway through calling and run again."""

import argparse
import os
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.cohort import CORES, call_command, fresh, records_of
from benchmarks.measure import AS_ROOT, measure
from benchmarks.workloads import prepare_workload
from mpirna.report.trace import Task, read_trace


def calling_tasks(out: Path) -> list[Task]:
    return [task for task in read_trace(out / "trace.h5") if task.stage == "call"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    work = options.work.absolute()
    b1 = prepare_workload("b1", options.data, work)
    runs = work / "runs" / "resume"
    whole = fresh(runs / "whole")
    killed = fresh(runs / "killed")
    commands = {out: call_command(b1, out, "--reads", *b1.reads, "--sample", "S") for out in (whole, killed)}

    full = measure(commands[whole], whole / "scratch", whole / "console.log", CORES, {})
    tasks = calling_tasks(whole)

    with (killed / "first.log").open("w") as log:
        job = subprocess.Popen(list(map(str, commands[killed])), stderr=log, env=os.environ | AS_ROOT)
    while job.poll() is None and "] call: " not in (killed / "first.log").read_text():
        time.sleep(0.1)
    calling_seconds = max(task.end for task in tasks) - min(task.start for task in tasks)
    time.sleep(calling_seconds / 2)
    last_rank = psutil.Process(job.pid).children()[-1]
    last_rank.kill()
    exit_status = job.wait()
    if exit_status == 0 or not (killed / "samples/S/S.bam").exists():
        raise SystemExit("the kill did not come between the BAM and the end")

    again = measure(commands[killed], killed / "scratch", killed / "console.log", CORES, {})
    print(f"whole: {full.wall:.0f} s; resumed: {again.wall:.0f} s, {again.wall / full.wall:.2f} of it")
    print(f"  {len(calling_tasks(killed))} of {len(tasks)} shards were left")
    verdict = "the same" if records_of(whole, "S") == records_of(killed, "S") else "DIFFERENT"
    print(f"  the VCF records are {verdict}")


if __name__ == "__main__":
    main()
