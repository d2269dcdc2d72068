#include "backends/cuda/kernels/intrinsics.h"

// The instructions that a warp runs together, with the layouts of NVIDIA's PTX ISA manual, under
// "Matrix Fragments for mma.m16n8k32" and "ldmatrix", and those of `wgmma`.
namespace kvant::core::cuda {
namespace {

struct ShuffleRequest {
  std::uint32_t value;
  std::uint32_t lane;
  std::uint32_t result = 0;
};

struct MatricesRequest {
  std::uint32_t* words;
  const void* row;
};

struct MultiplyRequest {
  std::int32_t* sums;
  const std::uint32_t* left;
  std::uint32_t right[2];
};

template <class Request>
Request& request_of(void* const* requests, std::uint32_t lane) {
  return *static_cast<Request*>(requests[lane]);
}

void shuffle_in_warp(void* const* requests) {
  for (int lane = 0; lane < warp_size; ++lane) {
    auto& request = request_of<ShuffleRequest>(requests, lane);
    request.result = request_of<ShuffleRequest>(requests, request.lane % warp_size).value;
  }
}

void load_in_warp(void* const* requests) {
  struct Row {
    std::uint32_t words[4];
  };
  for (int matrix = 0; matrix < 4; ++matrix) {
    for (int row = 0; row < 8; ++row) {
      const auto loaded =
          load_aligned<Row>(request_of<MatricesRequest>(requests, 8 * matrix + row).row);
      for (int word = 0; word < 4; ++word) {
        request_of<MatricesRequest>(requests, 4 * row + word).words[matrix] = loaded.words[word];
      }
    }
  }
}

// Element i of a fragment of bytes, which count from the low end of the first register.
std::int8_t fragment_byte(const std::uint32_t* registers, int i) {
  return static_cast<std::int8_t>(registers[i / 4] >> i % 4 * 8);
}

void multiply_in_warp(void* const* requests) {
  std::int16_t left[16][32];
  std::int16_t right_by_column[8][32];
  for (int lane = 0; lane < warp_size; ++lane) {
    const auto& request = request_of<MultiplyRequest>(requests, lane);
    const int group = lane >> 2;
    const int in_group = lane % 4;
    for (int i = 0; i < 16; ++i) {
      const int row = i < 4 || (i >= 8 && i < 12) ? group : group + 8;
      left[row][in_group * 4 + (i & 3) + (i < 8 ? 0 : 16)] = fragment_byte(request.left, i);
    }
    for (int i = 0; i < 8; ++i) {
      right_by_column[group][in_group * 4 + (i & 3) + (i < 4 ? 0 : 16)] =
          fragment_byte(request.right, i);
    }
  }
  for (int lane = 0; lane < warp_size; ++lane) {
    for (int i = 0; i < 4; ++i) {
      const int row = (lane >> 2) + (i < 2 ? 0 : 8);
      const int column = lane % 4 * 2 + (i & 1);
      std::int32_t sum = 0;
      for (int k = 0; k < 32; ++k) sum += left[row][k] * right_by_column[column][k];
      request_of<MultiplyRequest>(requests, lane).sums[i] += sum;
    }
  }
}

}  // namespace

std::uint32_t shuffle(std::uint32_t value, std::uint32_t lane) {
  ShuffleRequest request{value, lane};
  stand_in::meet_in_warp(shuffle_in_warp, &request);
  return request.result;
}

void load_matrices(std::uint32_t (&words)[4], const void* row) {
  MatricesRequest request{words, row};
  stand_in::meet_in_warp(load_in_warp, &request);
}

void multiply_matrices(SumFragment& sums, const LeftFragment& left, std::uint32_t right_low,
                       std::uint32_t right_high) {
  MultiplyRequest request{sums, left, {right_low, right_high}};
  stand_in::meet_in_warp(multiply_in_warp, &request);
}

// With the 128-byte swizzle, bits 7 to 9 of an address in shared memory are XORed into bits 4 to 6.
void add_warpgroup_product(WarpgroupSums& sums, const void* left, const void* right,
                           bool is_left_unsigned) {
  const auto load_line = [](const void* matrix, std::uint32_t line, std::int16_t* terms,
                            bool is_unsigned) {
    const std::size_t start = static_cast<const std::uint8_t*>(matrix) - shared_memory();
    for (std::size_t k = 0, at = start + std::size_t{line} * 128; k < 128; ++k, ++at) {
      const std::uint8_t byte = shared_memory()[at ^ (at >> 7 & 7) << 4];
      terms[k] = is_unsigned ? std::int16_t{byte} : std::int16_t{static_cast<std::int8_t>(byte)};
    }
  };
  const std::uint32_t warp = thread_index() / warp_size % 4;
  const std::uint32_t lane = thread_index() % warp_size;
  std::int16_t rows[2][128];
  std::int16_t column[128];
  for (int i = 0; i < 2; ++i)
    load_line(left, warp * 16 + lane / 4 + 8 * i, rows[i], is_left_unsigned);
  for (int n = 0; n < 64; ++n) {
    load_line(right, n / 2 * 8 + lane % 4 * 2 + n % 2, column, false);
    for (int i = 0; i < 2; ++i) {
      for (int k = 0; k < 128; ++k) sums[n / 2][2 * i + n % 2] += rows[i][k] * column[k];
    }
  }
}

}  // namespace kvant::core::cuda
