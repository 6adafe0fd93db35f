"""A small file system in memory, to fill."""

import contextlib
import errno
import subprocess


class SmallDisk:
    """While it is mounted, `link` leads to it. Only root can mount one."""

    def __init__(self, link, mount_point, size="64m"):
        self._link, self._folder, self._size = link, mount_point, size
        self._ballast = mount_point / "ballast"

    def __enter__(self):
        self._folder.mkdir(parents=True)
        options = f"size={self._size}"
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", self._folder], check=True)
        self._link.parent.mkdir(parents=True, exist_ok=True)
        self._link.symlink_to(self._folder)
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self._folder], check=True)

    @contextlib.contextmanager
    def full(self):
        self.top_up()
        try:
            yield
        finally:
            self._ballast.unlink()

    def top_up(self):
        try:
            with self._ballast.open("ab", buffering=0) as stream:
                while True:
                    stream.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
