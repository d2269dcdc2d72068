#include "base/eviction.h"

#include <sys/mman.h>
#include <unistd.h>

#include <future>

#include "backends/cpu/gemm/pack_panels.h"
#include "backends/cpu/gemm/packing.h"
#include "backends/cpu/instruction_sets.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "layers/shape/gather.h"
#include "runtime/load.h"
#include "serialization/files.h"
#include "serialization/kvant/model_file.h"
#include "test/support/scratch_folder.h"
#include "test/support/values.h"

namespace kvant::core::testing {
namespace {

std::int64_t resident_bytes(const void* address, std::size_t size) {
  const std::size_t page = getpagesize();
  const std::size_t before = reinterpret_cast<std::uintptr_t>(address) % page;
  std::vector<unsigned char> pages((before + size + page - 1) / page);
  EXPECT_EQ(mincore(const_cast<char*>(static_cast<const char*>(address)) - before, before + size,
                    pages.data()),
            0);
  return std::ranges::count_if(pages, [](int flags) { return (flags & 1) != 0; }) * page;
}

std::int64_t resident_bytes(const Bytes& bytes) {
  return resident_bytes(bytes.address(), bytes.size());
}

// Some versions of QEMU do not.
bool system_takes_pages_back() {
  const Bytes bytes = Bytes::allocate(smallest_mapping);
  std::memset(bytes.data(), 1, bytes.size());
  return madvise(bytes.data(), bytes.size(), MADV_DONTNEED) == 0 && resident_bytes(bytes) == 0;
}

Bytes random_bytes(Random& random, std::int64_t size) {
  return random.tensor(DType::int32, {size / 4}).bytes();
}

bool same_bytes(const Bytes& a, const Bytes& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size()) == 0;
}

// A model of one layer, whose input 1 is `weights`.
struct OneLayer {
  Graph graph;
  Tensor weights;
  Tensor input;

  OneLayer(Random& random, const Layer& layer, const Shape& shape, const QuantizedTensor& constant)
      : weights(constant.codes()) {
    const bool is_exact = is_8_bit(weights.dtype());
    const DType dtype = is_exact ? DType::int8 : DType::float32;
    const QuantParams codes = is_exact ? random.activation(dtype) : QuantParams();
    input = random.tensor(dtype, shape);
    Ints dims = shape.dims();
    dims[0] = dynamic_size;
    const ValueIds operands = {graph.add_input("x", dtype, dims, codes),
                               graph.add_constant(constant)};
    graph.add_output("y", graph.add_layer(layer, operands, DType::float32));
  }

  std::shared_ptr<const Model> loaded(std::uint64_t memory_limit = 0) const {
    const ScratchFolder folder;
    save_model(folder.path("model"), graph);
    return load_model(folder.path("model"), {.memory_limit = memory_limit});
  }

  Bytes weights_in(const Model& model) const {
    for (const Value& value : model.graph().values) {
      if (value.constant && value.count() == weights.count()) return value.constant->bytes();
    }
    throw std::logic_error("the model has lost its weights");
  }

  void expect_right(Runner& runner) const {
    EXPECT_TRUE(identical(runner.run_on({input})[0], run_graph(graph, {input})[0]));
  }
};

bool is_evicted(const Bytes& bytes) { return PageRange::of(bytes)->is_evicted(); }

Settings on_cpu(const std::string& isa = {}) { return {"cpu", isa, 1, false}; }

QuantizedTensor random_weights(Random& random, DType dtype, const Shape& shape, int column_axis) {
  const Tensor codes = random.tensor(dtype, shape);
  if (is_float(dtype)) return codes;
  const bool has_blocks = is_4_bit(dtype);
  if (!has_blocks && random.flip()) return {codes, random.activation(dtype)};
  const std::int64_t count = shape[column_axis] * (has_blocks ? divide_up(shape[1], 32) : 1);
  const Ints wide = random.tensor(dtype, {count}).to_ints();
  const QuantParams::ZeroPoints zeros(wide.begin(), wide.end());
  const QuantParams::Scales scales(count, 0x1p-6F);
  return {codes, has_blocks ? QuantParams::per_block(1, 32, scales, zeros)
                            : QuantParams::per_axis(column_axis, scales, zeros)};
}

OneLayer random_layer(Random& random, DType dtype) {
  const std::int64_t columns = 2 * random.integer(260, 300);
  const std::int64_t depth =
      random.flip() ? 4 * random.integer(130, 150) : random.integer(520, 600);
  if (is_4_bit(dtype) || random.integer(0, 2) > 0) {
    const bool by_rows = is_4_bit(dtype) || random.flip();
    const Shape shape = by_rows ? Shape{columns, depth} : Shape{depth, columns};
    return {random,
            MatMul{false, by_rows},
            {2, depth},
            random_weights(random, dtype, shape, by_rows ? 0 : 1)};
  }
  const std::int64_t groups = random.integer(1, 2);
  return {random,
          Convolution{.groups = groups},
          {1, 2, 3, depth / 4 * groups},
          random_weights(random, dtype, {columns, 2, 2, depth / 4}, 0)};
}

TEST(Eviction, EveryPackingGivesItsWeightsBackBitForBit) {
  Random random(1);
  for (int round = 0; round < 6; ++round) {
    for (const DType dtype :
         {DType::int8, DType::uint8, DType::float32, DType::int4, DType::uint4}) {
      const OneLayer layer = random_layer(random, dtype);
      const QuantizedTensor expected = run_graph(layer.graph, {layer.input})[0];
      const auto model = layer.loaded();
      const Bytes weights = layer.weights_in(*model);
      // Each set packs from what the one before has left.
      for (const std::string& isa : cpu::available_instruction_sets()) {
        SCOPED_TRACE(text(isa, ", ", dtype, layer.weights.shape()));
        Runner runner(model, on_cpu(isa));
        EXPECT_TRUE(identical(runner.run_on({layer.input})[0], expected));
        EXPECT_TRUE(is_evicted(weights));
        if (system_takes_pages_back()) {
          EXPECT_LE(resident_bytes(weights), 2 * Mapping::chunk_bytes);
        }
      }
      EXPECT_TRUE(same_bytes(weights, layer.weights.bytes()));
    }
  }
}

TEST(Eviction, UnpacksTheFormatsOfOtherProcessorsToo) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    cpu::GemmKernels kernels{random.pick<cpu::DotFormat>({{16, 4, 1}, {4, 4, 1}, {4, 8, 1}})};
    for (auto& multiply : kernels.multiply) multiply = [](const cpu::IntegerGemm& /*sums*/) {};
    const std::int64_t segments = random.integer(1, 3);
    const std::int64_t length = random.integer(1, 40);
    const cpu::Panel panel = cpu::make_panels(random.integer(1, 64), 1, kernels.format.lanes, 4)[0];
    const DType dtype = random.pick({DType::int8, DType::uint8});
    const Tensor filters = random.tensor(dtype, {panel.columns, segments * length});
    const std::vector<std::int32_t> zero_points(panel.columns, 5);
    std::vector<std::int32_t> sums(panel.columns);
    const Bytes packed =
        Bytes::allocate(panel.vectors * cpu::vector_bytes(kernels.format, segments, length));
    const cpu::PanelPacker packer(kernels, segments, length);
    packer.pack({filters.data<std::uint8_t>(), dtype, zero_points.data(), segments * length, 1,
                 segments, length},
                panel, packed.data(), sums.data());
    const Tensor unpacked(dtype, filters.shape());
    cpu::unpack_panel(kernels.format, segments, length,
                      cpu::packing_offsets(kernels.format, dtype, zero_points), panel,
                      packed.data(), unpacked.data<std::uint8_t>());
    EXPECT_TRUE(identical(unpacked, filters));
  }
}

TEST(Eviction, PagesGoWhileOneLargeLayerIsPacked) {
  if (!system_takes_pages_back()) GTEST_SKIP() << "this system keeps all pages";
  constexpr std::int64_t columns = 4000;
  constexpr std::int64_t depth = 6000;
  Random random(1);
  const Bytes original = random_bytes(random, columns * depth);
  for (const bool is_transposed : {false, true}) {
    const Bytes source = Bytes::copy_of(original.data(), original.size());
    const Bytes packed = Bytes::reserve(round_up(columns, 16) * depth);
    std::int64_t most = 0;
    cpu::PanelCodec codec{16 * depth};
    codec.pack = [&](const cpu::Panel& panel, const std::uint8_t* filters, std::byte* to) {
      std::memcpy(to, filters, panel.columns * depth);
      most = max(most, resident_bytes(source) + resident_bytes(packed));
    };
    codec.unpack = [](const cpu::Panel& panel, const std::byte* from, std::uint8_t* filters) {
      std::memcpy(filters, from, panel.columns * depth);
    };
    const Shape shape = is_transposed ? Shape{depth, columns} : Shape{columns, depth};
    const cpu::Filters filters{{DType::int8, shape, source}, {.is_transposed = is_transposed}};
    PageRange::of(source)->unpin();
    cpu::pack_panels(filters, cpu::make_panels(columns, 1, 16, 4), codec, packed);
    EXPECT_LT(most, columns * depth + 3 * huge_page);
    EXPECT_EQ(resident_bytes(source), 0);
    const Tensor stored(DType::int8, shape, original);
    EXPECT_TRUE(same_bytes(packed, (is_transposed ? stored.transposed({1, 0}) : stored).bytes()));
    EXPECT_TRUE(same_bytes(source, original));
  }
}

TEST(Eviction, SparesWhatOverlappingTensorsHold) {
  constexpr std::int64_t size = 1 << 20;
  Random random(1);
  const Bytes original = random_bytes(random, 3 * size);
  Bytes file = Bytes::copy_of(original.data(), original.size());
  const Bytes evicted = file.slice(100, size).narrowed();
  const Bytes overlapping = file.slice(size / 2, size).narrowed();
  const Bytes small = file.slice(size / 4, 10).narrowed();
  const std::byte* unused = file.data() + 2 * size;
  file = {};
  PageRange::of(evicted)->unpin();
  {
    Lease lease(evicted);
    lease.begin_eviction([=](std::byte* to) { std::memcpy(to, original.data() + 100, size); });
    lease.evict_before(size);
  }
  if (system_takes_pages_back()) {
    EXPECT_EQ(resident_bytes(unused, size), 0);
    EXPECT_EQ(resident_bytes(evicted.address(), size / 8), 0);
  }
  EXPECT_TRUE(same_bytes(overlapping, original.slice(size / 2, size)));
  EXPECT_TRUE(same_bytes(small, original.slice(size / 4, 10)));
  EXPECT_TRUE(same_bytes(evicted, original.slice(100, size)));
  EXPECT_FALSE(Lease(evicted).may_evict());
}

TEST(Eviction, DeferredCopiesOutliveTheirFile) {
  constexpr std::int64_t size = 5 << 20;
  Random random(1);
  const Bytes original = random_bytes(random, size + 4);
  const Tensor aligned(DType::int32, {size / 4096, 1024},
                       Bytes::copy_of(original.data() + 1, size));
  const Tensor copy(DType::int32, aligned.shape(),
                    Bytes::copy_of(original.data(), original.size()).slice(1, size));
  EXPECT_TRUE(is_evicted(copy.bytes()));
  const Tensor turned = copy.lazily_transposed({1, 0});
  EXPECT_TRUE(is_evicted(turned.bytes()));
  EXPECT_TRUE(copy == aligned);
  EXPECT_TRUE(turned == aligned.transposed({1, 0}));
}

OneLayer dense_codes(Random& random) {
  return {random,
          MatMul{false, true},
          {3, 1024},
          {random.tensor(DType::int8, {1024, 1024}), QuantParams::per_tensor(0.01F)}};
}

TEST(Eviction, LeavesTheModelToSaveAndToRunOnTheReference) {
  Random random(1);
  const OneLayer layer = dense_codes(random);
  const ScratchFolder folder;
  save_model(folder.path("before"), layer.loaded()->graph());
  for (const bool saves : {false, true}) {
    const auto model = layer.loaded();
    Runner packed(model, on_cpu());
    layer.expect_right(packed);
    ASSERT_TRUE(is_evicted(layer.weights_in(*model)));
    if (saves) {
      save_model(folder.path("after"), model->graph());
      EXPECT_TRUE(same_bytes(read_file(folder.path("after")), read_file(folder.path("before"))));
    }
    Runner reference(model, {.backend = "reference"});
    layer.expect_right(reference);
    Runner portable(model, on_cpu("portable"));  // must not take them from under the reference
    for (Runner* runner : {&portable, &reference, &packed}) layer.expect_right(*runner);
  }
}

TEST(Eviction, OneRowAndManyTakeTurns) {
  Random random(1);
  OneLayer layer = dense_codes(random);
  for (const Ints& turns : {Ints{5, 1, 2}, Ints{1, 5, 1}}) {
    const auto model = layer.loaded();
    Runner runner(model, on_cpu());
    for (const std::int64_t rows : turns) {
      layer.input = random.tensor(DType::int8, {rows, 1024});
      layer.expect_right(runner);
      EXPECT_TRUE(is_evicted(layer.weights_in(*model)));
    }
  }
}

TEST(Eviction, SparesWeightsThatAnotherLayerReads) {
  Random random(1);
  OneLayer layer(random, MatMul{false, true}, {2, 256}, random.tensor(DType::float32, {256, 256}));
  const ValueId row = layer.graph.add_input("row", DType::int32, {1});
  layer.graph.add_output("table", layer.graph.add_layer(Gather{}, {1, row}, DType::float32));
  const std::vector<Tensor> inputs = {layer.input, int32s({1}, {128})};
  const auto results = Runner(layer.loaded(), on_cpu()).run_on(inputs);
  const auto expected = run_graph(layer.graph, inputs);
  for (const int i : {0, 1}) EXPECT_TRUE(identical(results[i], expected[i]));
}

TEST(Eviction, IsSafeAmongThreadsWithOtherSettings) {
  Random random(1);
  const OneLayer layer = dense_codes(random);
  const QuantizedTensor expected = run_graph(layer.graph, {layer.input})[0];
  std::vector<Settings> all;
  for (const std::string& isa : cpu::available_instruction_sets()) all.push_back(on_cpu(isa));
  all.push_back({.backend = "reference"});
  for (int round = 0; round < 5; ++round) {
    const auto model = layer.loaded();
    std::vector<std::future<QuantizedTensor>> results;
    results.reserve(all.size());
    for (const Settings& settings : all) {
      results.push_back(std::async(
          std::launch::async, [&] { return Runner(model, settings).run_on({layer.input})[0]; }));
    }
    for (auto& result : results) EXPECT_TRUE(identical(result.get(), expected));
  }
}

TEST(Eviction, IsUndoneWhereTheLimitLeavesNoRoomForTheNextLayer) {
  Random random(1);
  OneLayer layer(random, MatMul{}, {2, 512}, random.tensor(DType::float32, {512, 512}));
  const ValueIds operands = {layer.graph.outputs[0].value,
                             layer.graph.add_constant(random.tensor(DType::float32, {512, 512}))};
  layer.graph.outputs[0].value = layer.graph.add_layer(MatMul{}, operands, DType::float32);
  const auto model = layer.loaded(7 << 19);  // three and a half times one layer's weights
  Runner runner(model, on_cpu());
  layer.expect_right(runner);
  EXPECT_LT(model->budget()->used, 5 << 19);
}

}  // namespace
}  // namespace kvant::core::testing
