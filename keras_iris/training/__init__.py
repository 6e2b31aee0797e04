"""Training and export of the networks.

`segmenter` trains the segmentation networks, and `encoder` the networks of the encoding stage. This module does not
import Keras, so recipes can be validated before that slow import.
"""
