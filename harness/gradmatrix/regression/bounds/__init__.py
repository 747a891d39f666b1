"""Tests the bounds that a project declares for its requirements."""

from gradmatrix.regression.bounds.survey import Bound, Survey, survey_bounds

__all__ = ["Bound", "Survey", "survey_bounds"]
