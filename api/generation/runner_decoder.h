#pragma once

#include <kvant/kvant.h>

#include <memory>

#include "generation/generator.h"

namespace kvant::core::api {

// Runs a language model's `step` entry, through libkvant's own interface.
class RunnerDecoder final : public generation::Decoder {
 public:
  RunnerDecoder(const kvant_model* model, const kvant_settings* settings);

  kvant_runner* lent_runner() const { return lent_; }
  std::int64_t vocabulary_size() const override { return vocabulary_size_; }
  void reserve(std::int64_t tokens) override;
  std::span<const float> feed(std::span<const generation::Token> tokens,
                              std::int64_t position) override;

 private:
  struct Cache {
    std::vector<std::int64_t> dims;
    std::size_t page_bytes = 0;
    std::shared_ptr<kvant_buffer> buffer;
  };

  void prepare(std::int64_t tokens);
  void bind(bool to_buffers);

  std::vector<Cache> caches_;
  std::shared_ptr<kvant_runner> runner_;
  kvant_runner* lent_ = nullptr;
  std::int64_t vocabulary_size_ = 0;
  std::int64_t pages_ = 0;
  std::int64_t prepared_tokens_ = 0;
};

}  // namespace kvant::core::api
