"""Writes small files that would take gigabytes to read in full.

    python make_oversized.py FOLDER
"""

import struct
import sys
import zlib
from pathlib import Path

import numpy as np

SIDE = 20_000


def png_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def main(folder: Path) -> None:
    np.savez_compressed(folder / "rows.npz", pixel_values=np.zeros((80_000, 3, 32, 32), "f4"))
    (folder / "lines.txt").write_text("a\n" * 9_900_000)
    (folder / "lines.csv").write_text("text\n" + "a\n" * 9_900_000)
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", SIDE, SIDE, 1, 0, 0, 0, 0))
    pixels = png_chunk(b"IDAT", zlib.compress(bytes((1 + SIDE // 8) * SIDE)))
    (folder / "picture.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + pixels + png_chunk(b"IEND", b""))
    # 8-bit mono at 8 kHz, which is resampled to twice that.
    samples = 3600 * 8000
    form = struct.pack("<4sI4s4sIHHIIHH4sI", b"RIFF", 36 + samples, b"WAVE", b"fmt ", 16, 1, 1, 8000, 8000, 1, 8, b"data", samples)
    (folder / "hour.wav").write_bytes(form + bytes([120, 136]) * (samples // 2))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
