#include "base/limits.h"
#include "serialization/tflite/model_file.h"

namespace kvant::core::tflite {
namespace {

// One level of the tree in which the elements are stored: an axis, or the inside of its blocks.
struct Level {
  std::int64_t size = 0;
  std::int64_t stride = 0;
  bool compressed = false;
  Ints segments;  // for each parent, where its children start in `indices`
  Ints indices;
};

void check_sparse(bool holds) {
  if (!holds) fail(Fault::bad_file, "its sparse layout does not fit its shape and its data");
}

Ints read_places(ModelFile& file, Places kind, const void* table) {
  check_sparse(table != nullptr);
  if (kind == Places::Places32) return file.ints(static_cast<const Places32*>(table)->values());
  if (kind == Places::Places16) return file.ints(static_cast<const Places16*>(table)->values());
  check_sparse(kind == Places::Places8);
  return file.ints(static_cast<const Places8*>(table)->values());
}

std::vector<Level> read_levels(ModelFile& file, const Sparsity& sparsity, const Shape& shape) {
  const Ints order = file.ints(sparsity.order());
  const Ints block_axes = file.ints(sparsity.block_axes());
  check_sparse(block_axes.size() <= max_rank);
  check_permutation(order, shape.rank() + static_cast<int>(block_axes.size()));
  const Ints level_of = inverse_permutation(order);
  Ints sizes = shape.dims();
  Ints strides = shape.strides();
  for (const std::int64_t axis : block_axes) {
    const std::int64_t block =
        entry(sparsity.levels(), level_of[sizes.size()], "sparse level").dense_size();
    check_sparse(axis >= 0 && axis < shape.rank() && block > 0 && sizes[axis] % block == 0);
    sizes.push_back(block);
    strides.push_back(strides[axis]);
    sizes[axis] /= block;
    strides[axis] *= block;
  }
  std::vector<Level> levels;
  for (const std::int64_t axis : order) {
    const SparseLevel& stored = entry(sparsity.levels(), levels.size(), "sparse level");
    Level& level = levels.emplace_back(Level{sizes[axis], strides[axis], stored.compressed() != 0});
    if (!level.compressed) continue;
    level.segments = read_places(file, stored.segments_type(), stored.segments());
    level.indices = read_places(file, stored.indices_type(), stored.indices());
  }
  return levels;
}

// From where each node of the level above starts in the dense tensor, the same for this level.
Ints descend(ModelFile& file, const Level& level, const Ints& parents) {
  Ints children;
  check_sparse(!level.compressed || level.segments.size() > parents.size());
  for (std::size_t parent = 0; parent < parents.size(); ++parent) {
    const std::int64_t first = level.compressed ? level.segments[parent] : 0;
    const std::int64_t end = level.compressed ? level.segments[parent + 1] : level.size;
    check_sparse(first >= 0 && first <= end &&
                 (!level.compressed || end <= std::ssize(level.indices)));
    file.spend(end - first);
    for (std::int64_t i = first; i < end; ++i) {
      const std::int64_t place = level.compressed ? level.indices[i] : i;
      check_sparse(place >= 0 && place < level.size);
      children.push_back(parents[parent] + place * level.stride);
    }
  }
  return children;
}

}  // namespace

Tensor densify(ModelFile& file, const TensorInfo& tensor, const Bytes& values) {
  const DType dtype = ModelFile::dtype(tensor);
  if (is_4_bit(dtype) || dtype == DType::boolean) fail(Fault::unsupported, "sparse ", dtype);
  const Shape shape = file.shape(tensor);
  file.spend(shape.count() / 8);
  Tensor dense(dtype, shape);
  if (shape.count() == 0) return dense;
  Ints places = {0};
  for (const Level& level : read_levels(file, *tensor.sparsity(), shape)) {
    places = descend(file, level, places);
  }
  const std::size_t size = bytes_of(dtype);
  check_sparse(values.size() / size >= places.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    std::memcpy(dense.data<std::byte>() + places[i] * size, values.data() + i * size, size);
  }
  return dense;
}

}  // namespace kvant::core::tflite
