"""The files of exported networks: ONNX with a metadata entry, compressed with Zstandard if the name ends in .zst.

Format 1 stores kernels as float16. Format 2 stores large kernels as int8, with one scale for each output channel.
"""

from compression import zstd
from pathlib import Path

FLOAT16_FORMAT = 1
QUANTIZED_FORMAT = 2
METADATA_KEY = "keras_iris"
COMPRESSED_SUFFIX = ".zst"
_MAX_MODEL_BYTES = 2**31 - 1  # ONNX's own limit
# Quantized weights have no repeated strings, so entropy coding alone is both the smallest and the fastest to decode.
_COMPRESSION_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.min_match: 7,
    zstd.CompressionParameter.hash_log: 6,
    zstd.CompressionParameter.checksum_flag: 1,
}


def list_model_files(directory: Path) -> dict[str, Path]:
    """Return the path of each NAME.onnx and NAME.onnx.zst in `directory`, by NAME."""
    return {path.name.partition(".onnx")[0]: path for path in sorted(directory.glob("*.onnx*"))}


def read_model_file(path: Path) -> bytes:
    """Return the serialized ONNX model in `path`.

    Raises:
        ValueError: If a compressed file is corrupt or truncated.
    """
    data = path.read_bytes()
    if path.suffix != COMPRESSED_SUFFIX:
        return data
    decompressor = zstd.ZstdDecompressor()
    try:
        model = decompressor.decompress(data, _MAX_MODEL_BYTES)
    except zstd.ZstdError as error:
        raise ValueError(f"{path} is corrupt: {error}") from error
    if not decompressor.eof:
        raise ValueError(f"{path} is truncated, or contains more than {_MAX_MODEL_BYTES:,} bytes")
    return model


def write_model_file(path: Path, model: bytes) -> None:
    """Write the serialized ONNX `model` to `path`."""
    path.write_bytes(zstd.compress(model, options=_COMPRESSION_OPTIONS) if path.suffix == COMPRESSED_SUFFIX else model)
