"""Starting and ending this process as one of a job's ranks."""

import os
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from mpirna.errors import MpirnaError
from mpirna.parallel.environment import is_launched, launched_ranks
from mpirna.runtime.allocator import reuse_freed_memory
from mpirna.runtime.limits import Limits

if TYPE_CHECKING:
    from mpirna.parallel.world import World
    from mpirna.runtime.job import Job

_STOPPING_SIGNALS = (signal.SIGTERM, signal.SIGUSR1)
_ENOUGH_OPEN_FILES = 8192


@cache
def _world() -> "World":
    """Start MPI on the first call, and return the job's ranks."""
    # Importing mpi4py starts MPI, which --help must not do, and which must come after the launcher's fork.
    from mpirna.parallel.world import World

    return World(Limits.from_environment().ranks_per_node)


@contextmanager
def open_job(scratch: Path | None) -> Iterator["Job"]:
    """Start this process as a rank, and yield its job. Collective.

    When the block ends, however it does, this rank's tools, shared memory and scratch are gone.
    """
    from mpirna.report.progress import Progress, ShownProgress
    from mpirna.tools.launcher import Launcher

    _allow_more_open_files()
    reuse_freed_memory()
    with ExitStack() as cleanups:
        launcher = Launcher()
        cleanups.callback(launcher.close)
        world = _world()
        from mpirna.parallel.watchdog import Watchdog
        from mpirna.runtime.job import Job

        for number in _STOPPING_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        progress = ShownProgress() if world.is_first else Progress()
        cleanups.callback(progress.close)
        try:
            if world.size != launched_ranks():
                raise MpirnaError(
                    f"{launched_ranks()} copies were started, but MPI sees {world.size}. Use the mpirun of the "
                    "library that 'mpirna doctor' names, or srun --mpi=pmix."
                )
            limits = Limits.from_environment()
            cleanups.callback(Watchdog(world, limits.silence_seconds).stop)
            if is_launched():
                world.monitor.callbacks.append(partial(_check_parent, os.getppid()))
            yield Job(world, launcher, progress, limits, scratch, cleanups)
            world.barrier()
        except (Exception, KeyboardInterrupt) as error:
            # The ranks agree before the clean-up, or others would trip over it and report that as the failure.
            for number in (signal.SIGINT, *_STOPPING_SIGNALS):
                signal.signal(number, signal.SIG_IGN)
            world.agree_on_failure(error)
            raise


def _allow_more_open_files() -> None:
    """Raise the limit on open files for this process, and for the tools, which inherit it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = min(hard, _ENOUGH_OPEN_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _check_parent(parent_pid: int) -> bool:
    """Fail if the program that started this rank has ended. As a monitor's callback, it returns False otherwise."""
    if os.getppid() != parent_pid:
        raise MpirnaError("the program that started the ranks has ended.")
    return False


def fail_on_every_rank(error: BaseException, status: int, explain: Callable[[], None]) -> NoReturn:
    """End the process after an error. Only one rank calls `explain`, and all exit with that rank's status."""
    has_started_mpi = _world.cache_info().currsize > 0
    if has_started_mpi or launched_ranks() > 1:
        _world().exit_together(error, status, explain)
    explain()
    sys.exit(status)
