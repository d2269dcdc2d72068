#pragma once

#include "graph/graph.h"

// The lowering passes, one file each. A pass takes a graph with no dead code, whose nodes may be
// unresolved and even malformed, leaves dead nodes for `eliminate_dead_code`, and returns whether
// it changed anything. Shapes may be partial, so what it makes must be right for all their sizes.
namespace kvant::core {

// What only one branch needs is computed there, and lowered with it. It runs first.
bool sink_into_branches(Graph& graph);

// These four need no shapes, and also run before the graph is first resolved.

// Quantizing and dequantizing with constant parameters become `Convert` and `Reinterpret`.
bool bind_quantization(Graph& graph);
// Transposes and reshapes constants, keeping quantized ones as codes.
bool fold_weight_copies(Graph& graph);
// Keeps codes under their parameters from one quantized layer to the next.
bool cancel_reinterprets(Graph& graph);
// Lets layers read codes in place of their dequantized floats.
bool sink_dequantization(Graph& graph);

// A layer that reads only a shape reads it further down, where it keeps no two layers apart.
bool move_measures(Graph& graph);
// A slice that undoes a concatenation reads what was joined, as in a detector's head.
bool cut_concatenations(Graph& graph);
// A function of joined, dequantized 8-bit codes is applied to each part, where it is a table.
bool distribute_functions(Graph& graph);
// Drops layers that do nothing, and picks the simplest layer for a function.
bool simplify(Graph& graph);
// Only the first, which changes no result.
bool drop_idle_layers(Graph& graph);
// Zero in place of a softmax's NaN, as PyTorch exports attention, becomes one function.
bool simplify_nan_guards(Graph& graph);
// The phase of a spectrum, as PyTorch exports it, becomes atan2.
bool recognize_phases(Graph& graph);
// SiLU, hard-swish, Mish and both GELUs, where they are spelled out.
bool recognize_activations(Graph& graph);
// The same for layer and RMS normalization.
bool recognize_normalization(Graph& graph);
// The same for rotary embedding, in the form that swaps the halves of a head.
bool recognize_rotary_embedding(Graph& graph);
// The same for attention on floats, where the layer saves a causal mask or repeated heads. Other
// attention would gain nothing, and keeps the layers and names that the quantizer works with.
bool recognize_attention(Graph& graph);
// Moves transposes down the graph until they cancel, which leaves it channels-last.
bool sink_transposes(Graph& graph);
// An integer product of dynamically quantized floats becomes a dynamic product.
bool fuse_dynamic_quantization(Graph& graph);
// A matmul of bytes whose zero points are both computed is summed in floats, in parts so short that
// it stays exact.
bool widen_centred_matmuls(Graph& graph);
// Constant factors and addends after a product, such as batch normalization, join its weights.
bool fold_scaling(Graph& graph);
// A positive constant factor before a softmax, as in attention, becomes its `beta`.
bool fold_softmax_scale(Graph& graph);
// Relu and other clamps join the layer before them.
bool fuse_clamps(Graph& graph);
// A convolution between two batch shuffles, as TensorFlow exports it, becomes a dilated one.
bool fold_batch_shuffles(Graph& graph);
// Zero padding joins the window after it.
bool fold_padding(Graph& graph);
// Lets layers write codes in place of floats that would only be quantized.
bool hoist_quantization(Graph& graph);
// Transposes that move no data become views. Last, since it hides them from `sink_transposes`.
bool view_idle_transposes(Graph& graph);

// After all others: gives float convolutions tiles where that saves work.
void choose_winograd(Graph& graph);

}  // namespace kvant::core
