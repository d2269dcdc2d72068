"""ONNX Runtime's exceptions, which derive from nothing more particular than `Exception`."""

from .. import _errors as kvant


class Fail(Exception): ...


class InvalidArgument(Exception): ...


class NoSuchFile(Exception): ...


class NoModel(Exception): ...


class EngineError(Exception): ...


class RuntimeException(Exception): ...


class InvalidProtobuf(Exception): ...


class ModelLoaded(Exception): ...


class NotImplemented(Exception): ...


class InvalidGraph(Exception): ...


class EPFail(Exception): ...


# For these, what the original raises depends on the operator, so an app may catch any.
class RefusedModel(NotImplemented, InvalidGraph, Fail): ...


class FailedLayer(Fail, InvalidArgument, RuntimeException): ...


def load_error(error: kvant.Error) -> Exception:
    kinds: dict[int, type[Exception]] = {
        kvant.FileError.status: NoSuchFile,
        kvant.BadFileError.status: InvalidProtobuf,
        kvant.UnsupportedError.status: RefusedModel,
        kvant.InvalidArgumentError.status: RefusedModel,
    }
    return kinds.get(error.status, Fail)(str(error))


def run_error(error: kvant.Error) -> Exception:
    kinds: dict[int, type[Exception]] = {
        kvant.InvalidArgumentError.status: FailedLayer,
        kvant.DeviceError.status: EPFail,
    }
    return kinds.get(error.status, Fail)(str(error))
