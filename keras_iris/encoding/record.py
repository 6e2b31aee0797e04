"""The base class of the settings and weights that are stored as JSON."""

from msgspec import Struct


class Record(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """An immutable struct that is validated when it is decoded, and omits its defaults when it is encoded."""
