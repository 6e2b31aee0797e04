"""Evaluation of segmentation against ground-truth labels, and of recognition against known identities."""
