"""The exit statuses, output and error reporting that all commands and scripts share."""

import atexit
import gc
import importlib
import json
import os
import sys
import traceback
import warnings
from typing import Any

import typer
from PIL import Image

from keras_iris.errors import CaptureError
from keras_iris.utils.progress import console
from keras_iris.utils.system import get_thread_limit

EXIT_PARTIAL_FAILURE = 1
EXIT_NO_MATCH = 1
EXIT_ERROR = 2

STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2


def create_app(**options: Any) -> typer.Typer:
    """Create a Typer application without shell completion or Rich tracebacks.

    Args:
        **options: further arguments of `typer.Typer`.

    Returns:
        The application, for `run_app`.
    """
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, **options)


def pluralize(count: int, noun: str) -> str:
    """Format a count with its noun.

    Args:
        count: the number.
        noun: a singular noun whose plural ends in "s".

    Returns:
        Text such as "1 image" or "1,200 images".
    """
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def print_result(*lines: str | dict[str, Any]) -> None:
    """Print results on standard output, escaping the characters that its encoding lacks.

    Args:
        *lines: strings, and dictionaries to print as one line of JSON each.

    Raises:
        ValueError: a dictionary contains NaN or infinity.
        OSError: standard output cannot be written.
    """
    text = "".join(f"{line if isinstance(line, str) else json.dumps(line, allow_nan=False)}\n" for line in lines)
    encoding = sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)


def import_keras(*, batched: bool = True) -> None:
    """Configure TensorFlow and import Keras, discarding what native code logs before it has read its log level.

    Args:
        batched: whether networks will run on batches of several images.

    Raises:
        ValueError: the configured Keras backend is unknown or not installed.
    """
    if batched:  # TensorFlow leaves oneDNN off on AVX2, where it is faster on batches but far slower on single images.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if thread_limit := get_thread_limit():
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(thread_limit))
    saved_stderr = os.dup(STDERR_DESCRIPTOR)
    try:
        _open_null_output(STDERR_DESCRIPTOR)
        importlib.import_module("keras")
    except (ImportError, ValueError) as error:  # Keras raises ValueError for a backend that it does not know.
        raise ValueError(
            f"cannot import Keras: {error}. Install the backend that KERAS_BACKEND or ~/.keras/keras.json names, "
            "or set KERAS_BACKEND=tensorflow"
        ) from error
    finally:
        os.dup2(saved_stderr, STDERR_DESCRIPTOR)
        os.close(saved_stderr)


def run_app(app: typer.Typer) -> None:
    """Run a command-line application, printing one line for an expected error and a traceback for any other.

    Args:
        app: the application, which parses `sys.argv`.

    Raises:
        SystemExit: with the command's exit status, or with `EXIT_ERROR` after an error.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    atexit.register(gc.freeze)  # Collecting Numba's objects would delay the exit by a tenth of a second.
    warnings.filterwarnings("ignore", module="PIL")  # about metadata that is never read
    warnings.simplefilter("error", Image.DecompressionBombWarning)  # Only that image is then rejected.
    if sys.stderr is None:  # Otherwise the next file to be opened gets descriptor 2, and native libraries' logs.
        _open_null_output(STDERR_DESCRIPTOR)
    try:
        _run_and_report_errors(app)
    except SystemExit as system_exit:
        # After a broken pipe, Typer and Rich exit with 1, which means "no match".
        if isinstance(system_exit.__context__, BrokenPipeError):
            os._exit(EXIT_ERROR)
        raise
    except OSError:  # The error message could not be written.
        os._exit(EXIT_ERROR)


def _run_and_report_errors(app: typer.Typer) -> None:
    try:
        if sys.stdout is None:
            raise OSError(f"standard output is closed; redirect it to {os.devnull} to discard the results")
        app()
    except MemoryError:
        console.print("Error: there is not enough memory for this job")
    except (ValueError, OSError, CaptureError, FloatingPointError) as error:
        console.print(f"Error: {error}")
    except Exception:
        traceback.print_exc()
    else:
        return
    try:
        print(end="", flush=True)
    except OSError:  # The interpreter would flush again at exit, print that error and exit with 120.
        _open_null_output(STDOUT_DESCRIPTOR)
    sys.exit(EXIT_ERROR)


def _open_null_output(descriptor: int) -> None:
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    if null_descriptor != descriptor:
        os.dup2(null_descriptor, descriptor)
        os.close(null_descriptor)
