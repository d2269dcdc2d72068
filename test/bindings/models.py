"""Small ONNX and TFLite files."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
node, port = helper.make_node, helper.make_tensor_value_info
OP = schema.BuiltinOperator
TYPES = [np.dtype(letter).name for letter in "edbBhHiIqQ?"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def onnx_file(nodes, inputs, outputs, weights=None, metadata=None, **facts):
    constants = [numpy_helper.from_array(x, name) for name, x in (weights or {}).items()]
    graph = helper.make_graph(nodes, "the graph", inputs, outputs, constants, "about the graph")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10, **facts)
    helper.set_model_props(model, metadata or {})
    return model.SerializeToString()


def sum_and_product():
    return onnx_file(
        [node("Add", ["a", "b"], ["sum"]), node("Mul", ["a", "b"], ["product"])],
        [port("a", FLOAT, ["rows", 2]), port("b", FLOAT, [None, 2])],
        [port("sum", FLOAT, ["rows", 2]), port("product", FLOAT, ["rows", 2])],
        metadata={"names": "{0: 'cat', 1: 'dog'}"},
        producer_name="a test",
        model_version=7,
        domain="org.kvant",
        doc_string="about the model",
    )


def identity(element_type, shape):
    return onnx_file(
        [node("Identity", ["x"], ["y"])],
        [port("x", element_type, shape)],
        [port("y", element_type, shape)],
    )


def two_layers(width=16):
    return onnx_file(
        [
            node("MatMul", ["x", "w"], ["sums"], "first"),
            node("Relu", ["sums"], ["hidden"]),
            node("MatMul", ["hidden", "v"], ["y"], "second"),
        ],
        [port("x", FLOAT, ["rows", width])],
        [port("y", FLOAT, ["rows", 8])],
        {"w": noise(width, 32, seed=1), "v": noise(32, 8, seed=2)},
    )


def counter():
    """Counts up to its input."""
    body = helper.make_graph(
        [node("Add", ["total", "one"], ["next"]), node("Identity", ["go"], ["again"])],
        "body",
        [port("round", INT64, []), port("go", BOOL, []), port("total", INT64, [])],
        [port("again", BOOL, []), port("next", INT64, [])],
    )
    return onnx_file(
        [node("Loop", ["rounds", "", "zero"], ["count"], body=body)],
        [port("rounds", INT64, [])],
        [port("count", INT64, [])],
        {"zero": np.array(0), "one": np.array(1)},
    )


ENDLESS = np.array(2**62)


class TfliteWriter:
    def __init__(self):
        self.model = schema.ModelT()
        self.model.version, self.model.buffers = 3, [schema.BufferT()]
        self.model.operatorCodes, self.model.subgraphs, self.model.signatureDefs = [], [], []
        self.tensors, self.operators = [], []

    def tensor(self, name, shape, dtype="float32", *, scale=None, zero_point=0, data=None):
        tensor = schema.TensorT()
        tensor.name, tensor.type = name, getattr(schema.TensorType, dtype.upper())
        tensor.shape = [abs(size) for size in shape]
        tensor.shapeSignature = shape if -1 in shape else None
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = list(np.ravel(scale))
            tensor.quantization.zeroPoint = [zero_point] * np.size(scale)
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8)
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def add(self, builtin, inputs, outputs, options=None):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode, code.deprecatedBuiltinCode = builtin, min(builtin, 127)
        operator.opcodeIndex, operator.inputs, operator.outputs = (
            len(self.model.operatorCodes),
            inputs,
            outputs,
        )
        if options is not None:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__[:-1]
            )
        self.model.operatorCodes.append(code)
        self.operators.append(operator)

    def end_subgraph(self, inputs, outputs, key=None):
        """Both are indexes by their names in the signature."""
        subgraph = schema.SubGraphT()
        subgraph.tensors, subgraph.operators = self.tensors, self.operators
        subgraph.inputs, subgraph.outputs = list(inputs.values()), list(outputs.values())
        if key is not None:
            signature = schema.SignatureDefT()
            signature.signatureKey, signature.subgraphIndex = key, len(self.model.subgraphs)
            signature.inputs, signature.outputs = [], []
            for listed, named in ((signature.inputs, inputs), (signature.outputs, outputs)):
                for name, index in named.items():
                    listed.append(schema.TensorMapT())
                    listed[-1].name, listed[-1].tensorIndex = name, index
            self.model.signatureDefs.append(signature)
        self.model.subgraphs.append(subgraph)
        self.tensors, self.operators = [], []

    def finish(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


WEIGHTS = np.arange(-6, 6).reshape(3, 4)


def dense(batch=1):
    """int8 [batch, 4] to int8 [batch, 3], and those as floats. Nothing in it needs rounding."""
    writer = TfliteWriter()
    weights = writer.tensor("weights", [3, 4], "int8", scale=[1.0, 2.0, 1.0], data=WEIGHTS)
    reals = writer.tensor("reals:0", [batch, 3])
    x = writer.tensor("x:0", [batch, 4], "int8", scale=0.5, zero_point=1)
    sums = writer.tensor("sums", [batch, 3], "int8", scale=0.5, zero_point=-3)
    y = writer.tensor("y:0", [batch, 3], "int8", scale=0.5, zero_point=-3)
    writer.add(OP.FULLY_CONNECTED, [x, weights, -1], [sums], schema.FullyConnectedOptionsT())
    writer.add(OP.RELU, [sums], [y])
    writer.add(OP.DEQUANTIZE, [y], [reals])
    writer.end_subgraph({"x": x}, {"y": y, "reals": reals}, "serving_default")
    return writer.finish()


def recurrent():
    """Sums its inputs in a variable tensor."""
    writer, options = TfliteWriter(), schema.RNNOptionsT()
    x, one = writer.tensor("x", [1, 1]), writer.tensor("one", [1, 1], data=[1])
    state, y = writer.tensor("state", [1, 1]), writer.tensor("y", [1, 1])
    writer.tensors[state].isVariable = True
    writer.add(OP.RNN, [x, one, one, writer.tensor("bias", [1], data=[0]), state], [y], options)
    writer.end_subgraph({"x": x}, {"y": y})
    return writer.finish()


def totals():
    """ "add" adds to a variable, and "scale" multiplies a list by it."""
    writer = TfliteWriter()

    def variable():
        handle, options = writer.tensor("handle", [], "resource"), schema.VarHandleOptionsT()
        options.container, options.sharedName = "", "total"
        writer.add(OP.VAR_HANDLE, [], [handle], options)
        return handle

    for key, name, shape, builtin in (
        ("add", "step", [1], OP.ADD),
        ("scale", "list", [-1], OP.MUL),
    ):
        start = schema.CallOnceOptionsT()
        start.initSubgraphIndex = 2
        writer.add(OP.CALL_ONCE, [], [], start)
        x, total, y = (
            writer.tensor(f"{name}:0", shape),
            writer.tensor("total", [1]),
            writer.tensor(f"{key}:0", shape),
        )
        handle = variable()
        writer.add(OP.READ_VARIABLE, [handle], [total])
        writer.add(
            builtin, [x, total], [y], schema.AddOptionsT() if key == "add" else schema.MulOptionsT()
        )
        if key == "add":
            writer.add(OP.ASSIGN_VARIABLE, [handle, y], [])
        writer.end_subgraph({name: x}, {"result": y}, key)
    writer.add(OP.ASSIGN_VARIABLE, [variable(), writer.tensor("first", [1], data=[1])], [])
    writer.end_subgraph({}, {})
    return writer.finish()
