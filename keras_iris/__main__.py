"""The entry point of `python -m keras_iris`."""

from keras_iris.cli import main

main()
