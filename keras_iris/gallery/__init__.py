"""Enrolment and identification against a database of iris templates."""

from keras_iris.gallery.conflicts import EnrolmentConflictError
from keras_iris.gallery.gallery import Duplicate, EnrolledEye, Gallery, Match
from keras_iris.gallery.store import Enrolment

__all__ = ["Duplicate", "EnrolledEye", "Enrolment", "EnrolmentConflictError", "Gallery", "Match"]
