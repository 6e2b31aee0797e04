"""Segmentation: from an image to an iris mask and two circles. No module of this package imports Keras."""
