"""The members of a tar stream. tarfile believes the sizes that headers state, so they are checked here."""

import tarfile
from collections.abc import Iterator
from typing import IO, Any, Self, cast

from aer.producers.importers.files.streams import Stream

_MAX_HEADER_BYTES = 2**20
_EXTENDED_HEADERS = (b"x", b"g", b"X", b"L", b"K")


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: Any) -> Self:
        if self.size < 0 or (self.type in _EXTENDED_HEADERS and self.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError("a header states an impossible size")
        return cast(Self, super()._proc_member(archive))  # type: ignore[misc]


class _Finite:
    """A stream that refuses reads past its end.

    To pass over a member, tarfile reads as many blocks as it claims, even after the end of the stream.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._reads_at_end = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._reads_at_end += not data
        if self._reads_at_end > 10:
            raise tarfile.ReadError("unexpected end of data")
        return data


def members(stream: Stream) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Yields each member of an archive with its content.

    No content comes with what is not a regular file, nor with a sparse one, whose holes can be of any size.
    """
    try:
        with tarfile.open(fileobj=cast(IO[bytes], _Finite(stream)), mode="r|", tarinfo=_Member) as archive:
            while member := archive.next():
                if member.size < 0:
                    raise tarfile.ReadError("a header states an impossible size")
                if not member.isdir():
                    source = archive.extractfile(member) if member.isfile() and not member.issparse() else None
                    yield member, source and cast(IO[bytes], Stream(source, stream))
                archive.members.clear()  # type: ignore[attr-defined]  # it would grow with the archive
            # tarfile takes a damaged or missing header for the end. A true end is zeros, and only zeros follow it.
            rest = archive.fileobj
            if rest.tell() < archive.offset + tarfile.BLOCKSIZE or rest.read(2**16).strip(b"\0"):
                raise tarfile.ReadError("the archive has no proper end")
    except (ValueError, IndexError, OverflowError, RecursionError) as error:  # from its parsing of extended headers
        raise tarfile.ReadError("a header cannot be read") from error


class _Slice:
    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._at, self._end = file, start, start + size

    def read1(self, size: int) -> bytes:
        self._file.seek(self._at)
        data = self._file.read(min(size, self._end - self._at))
        self._at += len(data)
        return data


def held_file(held: IO[bytes], start: int, size: int, archive: Stream) -> IO[bytes]:
    """A member that was copied into `held`."""
    return cast(IO[bytes], Stream(_Slice(held, start, size), archive))
