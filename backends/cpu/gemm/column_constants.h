#pragma once

#include <list>
#include <mutex>

#include "layers/nn/gemm.h"

namespace kvant::core::cpu {

// What an integer convolution or matmul needs for each column, whatever its input's shape. A model
// with dynamic shapes makes it once, and so too the tables that kernels make of it.
class ColumnConstants {
 public:
  ColumnConstants(std::vector<std::int32_t> zero_points, std::vector<Requantization> endings)
      : weight_zero_points(std::move(zero_points)), requantizations(std::move(endings)) {}

  const std::vector<std::int32_t> weight_zero_points;
  const std::vector<Requantization> requantizations;

  // The kind of a table, and all else that it depends on.
  struct TableKey {
    enum class Kind : std::uint8_t { column_terms, scaling } kind;
    std::int64_t input_zero_point = 0;
    std::int64_t repeats = 1;

    bool operator==(const TableKey&) const = default;
  };

  template <class Make>
  Bytes table(const TableKey& key, const std::vector<std::int32_t>& column_sums,
              const Make& make) const {
    const std::lock_guard lock(mutex_);
    for (const Table& known : tables_) {
      if (known.key == key && known.column_sums == column_sums) return known.bytes;
    }
    const Bytes bytes = make();
    tables_.push_back({key, column_sums, bytes});
    return bytes;
  }

 private:
  struct Table {
    TableKey key;
    std::vector<std::int32_t> column_sums;
    Bytes bytes;
  };

  mutable std::mutex mutex_;
  mutable std::list<Table> tables_;
};

using SharedColumns = std::shared_ptr<const ColumnConstants>;

}  // namespace kvant::core::cpu
