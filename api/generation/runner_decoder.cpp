#include "api/generation/runner_decoder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "api/guard.h"
#include "base/limits.h"

namespace kvant::core::api {
namespace {

constexpr const char* step_entry = "step";
constexpr std::size_t first_cache_input = 2;   // after the tokens and the position
constexpr std::size_t first_cache_output = 1;  // after the logits
constexpr std::int64_t page_tokens = 32;
constexpr std::int64_t fewest_pages = 16;

void check(kvant_status status) { throw_status(status, kvant_last_error()); }

void check_model(bool holds) {
  if (!holds) fail(Fault::unsupported, "it is no language model from a GGUF file");
}

kvant_tensor* lend(decltype(&kvant_runner_input) function, kvant_runner* runner, std::size_t index,
                   kvant_dtype dtype, std::int64_t count) {
  kvant_tensor* tensor = nullptr;
  check(function(runner, index, &tensor));
  check_model(kvant_tensor_dtype(tensor) == dtype &&
              std::cmp_equal(kvant_tensor_count(tensor), count));
  return tensor;
}

}  // namespace

RunnerDecoder::RunnerDecoder(const kvant_model* model, const kvant_settings* settings) {
  const kvant_model* step = nullptr;
  check_model(kvant_model_entry(model, step_entry, &step) == KVANT_OK);
  const std::size_t inputs = kvant_model_input_count(step);
  const kvant_shape logits = kvant_tensor_shape(kvant_model_output(step, 0));
  check_model(inputs >= first_cache_input && logits.rank == 3 && logits.dims[2] > 0 &&
              kvant_model_output_count(step) == inputs - first_cache_input + first_cache_output);
  vocabulary_size_ = logits.dims[2];
  for (std::size_t i = first_cache_input; i < inputs; ++i) {
    const kvant_shape shape = kvant_tensor_shape(kvant_model_input(step, i));
    check_model(shape.rank == 4 && shape.dims[3] == page_tokens && shape.dims[1] > 0 &&
                shape.dims[2] > 0 && shape.dims[2] <= max_bytes / 64 / shape.dims[1]);
    caches_.push_back({{shape.dims, shape.dims + shape.rank},
                       static_cast<std::size_t>(shape.dims[1] * shape.dims[2] * page_tokens * 2)});
  }
  kvant_runner* made = nullptr;
  check(kvant_runner_create(step, settings, &made));
  runner_.reset(made, kvant_runner_free);
  check(kvant_runner_entry(made, step_entry, &lent_));
}

// Each cache is both the past and the present.
void RunnerDecoder::bind(bool to_buffers) {
  for (std::size_t i = 0; i < caches_.size(); ++i) {
    const kvant_buffer buffer = to_buffers ? *caches_[i].buffer : kvant_buffer{};
    check(kvant_runner_bind_input(lent_, first_cache_input + i, buffer.kind, buffer.data,
                                  buffer.bytes));
    check(kvant_runner_bind_output(lent_, first_cache_output + i, buffer.kind, buffer.data,
                                   buffer.bytes));
  }
}

// It doubles, since each capacity needs a program of its own. Layers move one by one, so that
// little is held twice.
void RunnerDecoder::reserve(std::int64_t tokens) {
  if (tokens <= pages_ * page_tokens) return;
  const auto pages = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(
      std::max({(tokens + page_tokens - 1) / page_tokens, fewest_pages}))));
  if (std::exchange(prepared_tokens_, 0) > 0) bind(false);
  for (Cache& cache : caches_) {
    const std::uint64_t bytes = static_cast<std::uint64_t>(pages) * cache.page_bytes;
    kvant_buffer* larger = nullptr;
    check(kvant_buffer_create(lent_, std::min<std::uint64_t>(bytes, SIZE_MAX), cache.buffer.get(),
                              &larger));
    cache.buffer.reset(larger, kvant_buffer_free);
  }
  pages_ = pages;
}

void RunnerDecoder::prepare(std::int64_t tokens) {
  const std::int64_t dims[] = {1, tokens};
  std::vector<kvant_shape> shapes = {{2, dims}, {1, dims}};
  for (Cache& cache : caches_) {
    cache.dims[0] = pages_;
    shapes.push_back({cache.dims.size(), cache.dims.data()});
  }
  check(kvant_runner_resize(lent_, shapes.data(), shapes.size()));
  prepared_tokens_ = 0;
  bind(true);
  prepared_tokens_ = tokens;
}

std::span<const float> RunnerDecoder::feed(std::span<const generation::Token> tokens,
                                           std::int64_t position) {
  if (prepared_tokens_ != std::ssize(tokens)) prepare(std::ssize(tokens));
  const auto input = [&](std::size_t index, std::int64_t count) {
    return static_cast<std::int64_t*>(
        kvant_tensor_data(lend(kvant_runner_input, lent_, index, KVANT_INT64, count)));
  };
  std::ranges::copy(tokens, input(0, std::ssize(tokens)));
  *input(1, 1) = position;
  check(kvant_runner_run(lent_));
  const kvant_tensor* logits = lend(kvant_runner_output, lent_, 0, KVANT_FLOAT32, vocabulary_size_);
  return {static_cast<const float*>(kvant_tensor_data(logits)), kvant_tensor_count(logits)};
}

}  // namespace kvant::core::api
