"""Random access to a member's content, in an archive that can only be read forwards."""

from relgate_worker.archives.compression import CHUNK_BYTES, PackedFile
from relgate_worker.archives.stream import Stream
from relgate_worker.archives.tar import Member


class Replay:
    """A second reader that trails the first, for the rare bytes that were passed and not kept.

    It moves on from one member to the next, so it costs about one more pass at worst.
    """

    def __init__(self, descriptor: int, file_name: str) -> None:
        self._descriptor = descriptor
        self._file_name = file_name
        self._stream: Stream | None = None

    def read(self, offset: int, size: int) -> bytes:
        if self._stream is None or offset < self._stream.start:
            self._stream = Stream(PackedFile(self._descriptor), self._file_name)
        return self._stream.read(offset, size)


class Content:
    def __init__(self, member: Member, head: bytes, stream: Stream, replay: Replay) -> None:
        """`head` is what has been read of the member so far."""
        self.size = member.size
        self._start = member.offset
        self._head = bytearray(head)
        self._stream = stream
        self._replay = replay

    def keep(self, size: int) -> None:
        """Makes it cheap to come back to the first `size` bytes."""
        # A chunk at a time: large temporary copies cost more in page faults than in copying.
        while (missing := min(size, self.size) - len(self._head)) > 0:
            self._head += self.read(len(self._head), min(missing, CHUNK_BYTES))

    def read(self, offset: int, size: int) -> bytes:
        """Like a file, gives less at the end."""
        end = min(offset + size, self.size)
        kept = bytes(self._head[offset:end])
        offset += len(kept)
        if offset >= end:
            return kept
        source = self._stream if self._start + offset >= self._stream.start else self._replay
        return kept + source.read(self._start + offset, end - offset)
