"""The package's exception type. An invalid argument raises `ValueError`."""


class CaptureError(Exception):
    """A failure to acquire. The message gives the reason and, where there is one, the measured value."""
