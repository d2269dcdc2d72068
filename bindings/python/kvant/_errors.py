"""One exception for each status of the C API."""


class Error(Exception):
    """Any failure in Kvant. `status` is its number in the C API."""

    status = 0


class InvalidArgumentError(Error, ValueError):
    """The caller's values, or a layer's, do not add up."""

    status = 1


class BadFileError(Error, ValueError):
    """A file's content is damaged, cut or foreign."""

    status = 2


class UnsupportedError(Error, NotImplementedError):
    """Valid, but beyond this version."""

    status = 3


class FileError(Error, OSError):
    """A file cannot be read or written."""

    status = 4


class MissingFileError(FileError, FileNotFoundError):
    pass


class LimitError(Error, RuntimeError):
    """Past a stated size limit, or the model's memory limit."""

    status = 5


class UnavailableError(Error, RuntimeError):
    """This machine lacks the backend or instruction set."""

    status = 6


class DeviceError(Error, RuntimeError):
    """The GPU failed."""

    status = 7


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed."""

    status = 8


class InternalError(Error, RuntimeError):
    """A fault in Kvant."""

    status = 9


class CancelledError(Error):
    """The run was cancelled, and the runner's state is as before it."""

    status = 10


_CLASSES = {kind.status: kind for kind in Error.__subclasses__()}


def error_class(status: int, message: str) -> type[Error]:
    # The library's messages are English in every locale.
    if status == FileError.status and message.endswith("No such file or directory"):
        return MissingFileError
    return _CLASSES.get(status, Error)
