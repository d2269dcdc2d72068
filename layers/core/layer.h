#pragma once

#include <span>

#include <memory>
#include <optional>
#include <string_view>

#include "layers/core/fields.h"
#include "layers/core/kernel.h"
#include "layers/core/operands.h"
#include "tensor/strided_copy.h"

namespace kvant::core {

// What passes may assume about a layer without knowing it.
enum class Role : std::uint8_t {
  // Defined on real numbers: each real operand may be floats or codes of any kind.
  computes,
  // The same, and each output element depends only on the broadcast inputs at its place.
  elementwise,
  // Copies elements of input 0; the outputs have its type and parameters.
  copies_first,
  // Copies elements of all inputs, which share the output's type and parameters.
  copies_all,
  // The output is input 0's bytes, so no kernel runs.
  view,
  // Reads only its input's shape.
  measures,
  // None of these: the operands' types are part of its meaning.
  opaque,
};

// What else passes may assume. None is always safe.
struct Traits {
  // Each output element depends only on the inputs at its place. So for all `elementwise` layers.
  bool is_pointwise = false;
  // Outputs are elements of input 0, which codes that rise with their values choose just as well.
  // So for all `copies_first` layers.
  bool picks = false;
  // Outputs lie within the range of input 0.
  bool keeps_range = false;
  // Reads only those elements of input 0 that its other inputs name.
  bool looks_up = false;
  // Changes nothing if its output has its input's shape and encoding.
  bool is_idle_at_same_shape = false;
  // The output is input 0 with a part written over, and the two may lie in one place. Its kernels
  // then write only that part, and can `undo` it unless it lies past all that is in use.
  bool updates_in_place = false;
  // For a layer that stands for several: by output, the input that it updates so, or -1.
  std::span<const int> updated_inputs;
  // Its outputs differ from run to run, and from round to round of a loop, whatever its inputs. All
  // layers that use `RandomScope` must say so.
  bool is_random = false;
  // Inputs after the first stand for attributes, so `permuted` leaves them as they are.
  bool has_attribute_inputs = false;
  // The one input that may be a constant of a block type.
  std::optional<std::size_t> block_input;
  // A rank to assume for input 0 where that is unknown, if the outputs' ranks do not depend on it.
  std::optional<int> assumed_rank;
  // Output 0 has room for the most along this axis, and output 1 says how much of it is filled.
  std::optional<int> counted_axis;
  // Has a step or a pole, where a small error becomes a large one, or needs more range than even
  // steps cover: in any input, or in input 1 alone.
  bool magnifies_errors = false;
  bool magnifies_errors_of_input_1 = false;
};

struct GemmOptions;

// One copy from an input to an output.
struct Copy {
  static constexpr int fill = -1;  // as `input`: the source is `Copies::fill_value`
  int input = 0;
  int output = 0;
  StridedCopy copy;
};

// All that a layer does, if it only moves data in a way that shapes decide. They run in order.
struct Copies {
  std::vector<Copy> list;
  Tensor fill_value;  // one element
};

// Any layer, by value; copies share the attributes. A layer type is a struct of attributes with
//
//   static constexpr std::string_view name;   as saved in files
//   static constexpr Role role;
//   void fields(Fields&);
//   void infer(Operands&);                    see `resolve`
//   Kernel reference(const Operands&) const;     or:  Copies copies(const Operands&) const;
//
// and, where they apply,
//
//   static constexpr bool infers_partly = true;   if `infer` takes partial shapes; the layer must
//                                             then stay right for all sizes that they allow
//   Traits traits() const;
//   GemmOptions options;                      of a convolution or matmul
//   std::int64_t multiply_accumulates(const Operands&) const;
//   std::int64_t steps(const Operands&) const;   if it has many more than that, or than elements
//   bool permute(const Ints& order);          see `permuted`
class Layer {
 public:
  template <class T>
    requires requires { T::role; }
  Layer(T attributes) : Layer(new Holder<T>(std::move(attributes))) {}

  std::string_view name() const { return self_->name; }
  Role role() const { return self_->role; }

  Traits traits() const;
  bool infers_partly() const { return self_->infers_partly; }
  // Null unless it is a convolution of either kind or a matmul.
  const GemmOptions* gemm_options() const { return self_->gemm_options(); }
  Layer with_gemm_options(const GemmOptions& options) const {
    return self_->with_gemm_options(options);
  }

  // By name, not by address, so that it also works inside a loaded module.
  template <class T>
  const T* as() const {
    return name() == T::name ? &static_cast<const Holder<T>&>(*self_).attributes : nullptr;
  }

  // A copy whose attributes have been through `fields`.
  Layer visit(Fields& fields) const { return self_->visit(fields); }

  // Validates everything that a kernel relies on, and sets the outputs' shapes. Returns the layer
  // in its resolved form: axes are not negative, padding is explicit, and constant operands that
  // are really attributes have left the operands. Resolving twice changes nothing. The functions
  // below need a resolved layer.
  Layer resolve(Operands& operands) const;

  // The plain computation that defines the layer's bytes: its `wide_kernel`, if it has one.
  Kernel reference(const Operands& operands) const;
  std::optional<Copies> copies(const Operands& operands) const { return self_->copies(operands); }
  std::int64_t multiply_accumulates(const Operands& operands) const {
    return self_->multiply_accumulates(operands);
  }

  std::int64_t steps(const Operands& operands) const { return self_->steps(operands); }

  // If this layer reads x.transposed(order), the layer that reads x instead, and whose outputs
  // give this one's when they are transposed by `order`.
  std::optional<Layer> permuted(const Ints& order) const { return self_->permuted(order); }

 private:
  struct Interface {
    Interface(std::string_view layer_name, Role layer_role) : name(layer_name), role(layer_role) {}
    virtual ~Interface() = default;
    virtual Layer visit(Fields& fields) const = 0;
    virtual Traits traits() const = 0;
    virtual const GemmOptions* gemm_options() const = 0;
    virtual Layer with_gemm_options(const GemmOptions& options) const = 0;
    virtual std::int64_t steps(const Operands& operands) const = 0;
    virtual Layer infer(Operands& operands) const = 0;
    virtual Kernel reference(const Operands& operands) const = 0;
    virtual std::optional<Copies> copies(const Operands& operands) const = 0;
    virtual std::int64_t multiply_accumulates(const Operands& operands) const = 0;
    virtual std::optional<Layer> permuted(const Ints& order) const = 0;

    std::string_view name;
    Role role;
    bool infers_partly = false;
  };

  template <class T>
  struct Holder final : Interface {
    explicit Holder(T value) : Interface(T::name, T::role), attributes(std::move(value)) {
      infers_partly = T::role == Role::elementwise || requires { T::infers_partly; };
    }

    Layer visit(Fields& fields) const override {
      T copy = attributes;
      copy.fields(fields);
      return copy;
    }
    Traits traits() const override {
      if constexpr (requires { attributes.traits(); }) return attributes.traits();
      return {};
    }
    const GemmOptions* gemm_options() const override {
      if constexpr (requires { attributes.options; }) return &attributes.options;
      return nullptr;
    }
    Layer with_gemm_options([[maybe_unused]] const GemmOptions& options) const override {
      T copy = attributes;
      if constexpr (requires { attributes.options; }) copy.options = options;
      return copy;
    }
    std::int64_t steps(const Operands& operands) const override {
      if constexpr (requires { attributes.steps(operands); }) return attributes.steps(operands);
      return multiply_accumulates(operands);
    }
    Layer infer(Operands& operands) const override {
      T copy = attributes;
      copy.infer(operands);
      return copy;
    }
    Kernel reference(const Operands& operands) const override {
      if constexpr (requires { attributes.reference(operands); }) {
        return attributes.reference(operands);
      } else {
        return copying_kernel(attributes.copies(operands), operands);
      }
    }
    std::optional<Copies> copies(const Operands& operands) const override {
      if constexpr (requires { attributes.copies(operands); }) return attributes.copies(operands);
      return std::nullopt;
    }
    std::int64_t multiply_accumulates(const Operands& operands) const override {
      if constexpr (requires { attributes.multiply_accumulates(operands); }) {
        return attributes.multiply_accumulates(operands);
      }
      return 0;
    }
    std::optional<Layer> permuted(const Ints& order) const override {
      if constexpr (requires(T copy) { copy.permute(order); }) {
        if (T copy = attributes; copy.permute(order)) return Layer(std::move(copy));
      }
      return std::nullopt;
    }

    T attributes;
  };

  // Out of line, so that all layer types share one kind of reference count.
  explicit Layer(const Interface* owned);
  static Kernel copying_kernel(Copies copies, const Operands& operands);

  std::shared_ptr<const Interface> self_;
};

// Runs a resolved layer's reference computation on its constant inputs.
std::vector<Tensor> evaluate(const Layer& layer, const Operands& operands);

}  // namespace kvant::core
