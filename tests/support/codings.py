"""Compressors by their HTTP names."""

import gzip
import zlib
from functools import partial

import brotli

from cachewatch.wire.coding import zstd

COMPRESS = {
    "gzip": partial(gzip.compress, compresslevel=6, mtime=0),
    "deflate": zlib.compress,
    "br": partial(brotli.compress, quality=4),
    "zstd": zstd.compress,
}
