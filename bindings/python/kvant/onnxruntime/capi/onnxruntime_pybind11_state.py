# ruff: noqa: F401
from .._errors import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoaded,
    NoModel,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)
from .._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    accept,
    set_seed,
)
from .._providers import get_all_providers, get_available_providers, get_device
from .._session import ModelMetadata, NodeArg
from .._values import OrtDevice, OrtValue

set_default_logger_severity = set_default_logger_verbosity = accept
