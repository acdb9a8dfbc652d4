"""Making writes fail, as they do on a full disk."""

import contextlib
import resource


@contextlib.contextmanager
def limit_file_size(byte_count):
    """Make every write beyond `byte_count` bytes of a file fail, in this process and in its children."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
