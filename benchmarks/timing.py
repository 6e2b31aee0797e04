"""Time measurement for function calls and processes, and the writer of the benchmarks' Markdown reports."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from keras_iris.evaluation.tables import Report, Table
from keras_iris.utils.system import describe_host

BENCHMARK_DIRECTORY = Path(__file__).absolute().parent
LATENCY_HEADERS = ["Median (ms)", "95th percentile (ms)"]  # the columns of `measure_latency`
PROCESS_HEADERS = ["Time (s)", "Peak memory (MB)"]  # the columns of `measure_process`

_TIMED_RUN_COUNT = 3
_MAXRSS_UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # bytes on macOS, otherwise kilobytes

# A child process inherits its parent's peak memory, so a small intermediate process launches the measured command.
_LAUNCHER_PROGRAM = """
import resource, subprocess, sys, time
allowed_exit_status, *command = sys.argv[1:]
start_time = time.perf_counter()
process = subprocess.run(command, stdout=subprocess.DEVNULL)
assert process.returncode in (0, int(allowed_exit_status))
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def time_call[T](function: Callable[[], T]) -> tuple[T, float]:
    """Time one call, with no warm-up.

    Args:
        function: The function to call.

    Returns:
        Its result, and the elapsed time in seconds.
    """
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def measure_latency[T](function: Callable[[T], object], inputs: Sequence[T]) -> list[str]:
    """Time one call for each input, after one warm-up call with the first input.

    Args:
        function: The function to call.
        inputs: The argument of each call.

    Returns:
        The cells for `LATENCY_HEADERS`: the median and the 95th percentile, in milliseconds.
    """
    function(inputs[0])
    durations_ms = []
    for argument in inputs:
        start_time = time.perf_counter()
        function(argument)
        durations_ms.append(1000 * (time.perf_counter() - start_time))
    median = statistics.median(durations_ms)
    percentile_95 = statistics.quantiles(durations_ms, n=20, method="inclusive")[-1]
    return [f"{median:.1f}", f"{percentile_95:.1f}"]


def measure_median_seconds(function: Callable[[], object]) -> float:
    """Time three calls, after one warm-up call.

    Args:
        function: The function to call.

    Returns:
        The median time of a call, in seconds.
    """
    function()
    return statistics.median(time_call(function)[1] for _ in range(_TIMED_RUN_COUNT))


def measure_process(
    *arguments: object, run_count: int = 1, allowed_exit_status: int = 0, **environment_variables: str
) -> list[str]:
    """Measure a Python process from its start to its exit.

    Args:
        *arguments: The interpreter's command-line arguments. Each is converted with `str`.
        run_count: The number of runs.
        allowed_exit_status: An exit status that counts as success, in addition to 0.
        **environment_variables: Added to the process's environment.

    Returns:
        The cells for `PROCESS_HEADERS`: the median time in seconds, and the median peak memory in megabytes.

    Raises:
        OSError: If the process exits with any other status. The message is its standard error.
    """
    launcher = [sys.executable, "-c", _LAUNCHER_PROGRAM, str(allowed_exit_status)]
    command = [*launcher, sys.executable, *map(str, arguments)]
    durations = []
    peak_memories = []
    for _ in range(run_count):
        process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment_variables)
        if process.returncode:
            raise OSError(process.stderr)
        seconds, peak_memory = map(float, process.stdout.split())
        durations.append(seconds)
        peak_memories.append(peak_memory)
    megabytes = statistics.median(peak_memories) / _MAXRSS_UNITS_PER_MEGABYTE
    return [f"{statistics.median(durations):.2f}", f"{megabytes:.0f}"]


def write_report(name: str, title: str, tables: Sequence[Table], notes: Sequence[str], packages: Sequence[str]) -> None:
    """Print a report, and write it to benchmarks/`name`.md.

    Args:
        name: The file name of the script, without its extension.
        title: The report's heading.
        tables: The measurements.
        notes: Paragraphs that apply to all tables. A note that names the script and the host is appended.
        packages: The installed distributions whose versions that last note records.
    """
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    provenance = f"Written by benchmarks/{name}.py on {describe_host()}, with {versions}."
    report = Report(title, tables, [*notes, provenance])
    report.print()
    (BENCHMARK_DIRECTORY / f"{name}.md").write_text(report.to_markdown(), encoding="utf-8")
