"""Byte streams that can be told apart by their first bytes without seeking, as archive members must be."""

import bz2
import gzip
import io
import lzma
import tarfile
import zlib
from typing import IO, Any, cast

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError)
_HEAD_BYTES = 512  # one tar header
_MAX_LAYERS = 3
_MAX_EXPANSION = 2_000  # above what one layer of gzip can reach
_ALWAYS_ALLOWED = 64 * 2**20


class ExpandsTooMuch(OSError):
    pass


class Stream(io.RawIOBase):
    """A stream whose head has been read ahead. A read returns what is at hand, so damage loses nothing before it.

    One that lies `within` another, however deep, shares what the outermost file is allowed to expand to.
    """

    def __init__(self, source: Any, within: "Stream | None" = None, *, expands: bool = False) -> None:
        self._source = source
        self._file: Stream | None = within and (within._file or within)
        self._expands = expands
        self._size = self._expanded = 0
        self._damage: Exception | None = None
        self.head = b""
        try:
            while len(self.head) < _HEAD_BYTES and (more := self._some(_HEAD_BYTES - len(self.head))):
                self.head += more
        except READ_ERRORS as error:
            if not self.head:
                raise
            self._damage = error
        self._unread = self.head

    @property
    def is_tar(self) -> bool:
        return self.head[257:263] in (b"ustar\x00", b"ustar ")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        if not data and self._damage:
            raise self._damage
        data = data or self._some(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _some(self, size: int) -> bytes:
        data: bytes = self._source.read1(size)
        self._size += len(data)
        if self._expands and (file := self._file):
            file._expanded += len(data)
            if file._expanded > max(_ALWAYS_ALLOWED, _MAX_EXPANSION * file._size):
                raise ExpandsTooMuch
        return data


def decompressed(source: Any) -> Stream:
    stream = source if isinstance(source, Stream) else Stream(source)
    for _ in range(_MAX_LAYERS):
        if stream.head.startswith(b"\x1f\x8b"):
            stream = Stream(gzip.GzipFile(fileobj=cast(IO[bytes], stream)), stream, expands=True)
        elif stream.head.startswith(b"\xfd7zXZ\x00"):
            stream = Stream(lzma.LZMAFile(cast(IO[bytes], stream)), stream, expands=True)  # noqa: SIM115
        elif stream.head.startswith(b"BZh") and stream.head[4:10] == b"1AY&SY":
            stream = Stream(bz2.BZ2File(cast(IO[bytes], stream)), stream, expands=True)
    return stream


def explain_damage(error: Exception) -> str:
    if isinstance(error, ExpandsTooMuch):
        return f"expands to over {_MAX_EXPANSION:,} times its size, the limit; unpack it first if you trust it"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read: {error.strerror}"
    return f"is damaged or cut short ({error}); copy it again to import the rest"
