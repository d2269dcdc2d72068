// cublas_benchmark N: prints the milliseconds of cuBLASLt's fastest int8 matmul of N by N by N.
// It is a program of its own because many machines with a GPU lack the library.

#include <cublasLt.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr std::size_t workspace_bytes = std::size_t{32} << 20;
constexpr double never = 1e30;

// Both libraries give 0 for success. What this program allocates is freed when it ends.
void must_succeed(int status, const char* action) {
  if (status == 0) return;
  std::fprintf(stderr, "cublas_benchmark: cannot %s: status %d\n", action, status);
  std::exit(1);
}

void* random_device_bytes(std::size_t size) {
  std::vector<unsigned char> bytes(size);
  unsigned state = 1;
  for (unsigned char& byte : bytes) byte = (state = state * 1664525U + 1013904223U) >> 24;
  void* memory = nullptr;
  must_succeed(cudaMalloc(&memory, size), "allocate device memory");
  must_succeed(cudaMemcpy(memory, bytes.data(), size, cudaMemcpyHostToDevice),
               "fill device memory");
  return memory;
}

template <class Start>
double milliseconds_each(const Start& start) {
  constexpr int runs = 16;
  if (start() != CUBLAS_STATUS_SUCCESS) return never;
  must_succeed(cudaDeviceSynchronize(), "multiply");
  const auto begin = std::chrono::steady_clock::now();
  for (int run = 0; run < runs; ++run) must_succeed(start(), "multiply");
  must_succeed(cudaDeviceSynchronize(), "multiply");
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begin)
             .count() /
         runs;
}

// The best of the algorithms that the library proposes for this kind of output.
template <class Scale>
double best_milliseconds(int size, cudaDataType output_type, cudaDataType scale_type, Scale alpha) {
  const std::size_t count = static_cast<std::size_t>(size) * size;
  const void* left = random_device_bytes(count);
  const void* right = random_device_bytes(count);
  void* output = random_device_bytes(count * 4);
  void* workspace = random_device_bytes(workspace_bytes);

  cublasLtHandle_t library = nullptr;
  cublasLtMatmulDesc_t matmul = nullptr;
  cublasLtMatrixLayout_t operand = nullptr;
  cublasLtMatrixLayout_t result = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  const cublasOperation_t transposed = CUBLAS_OP_T;
  must_succeed(cublasLtCreate(&library), "start cuBLASLt");
  must_succeed(cublasLtMatmulDescCreate(&matmul, CUBLAS_COMPUTE_32I, scale_type),
               "describe the matmul");
  must_succeed(cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                              sizeof transposed),
               "describe the matmul");
  must_succeed(cublasLtMatrixLayoutCreate(&operand, CUDA_R_8I, size, size, size),
               "describe a matrix");
  must_succeed(cublasLtMatrixLayoutCreate(&result, output_type, size, size, size),
               "describe a matrix");
  must_succeed(cublasLtMatmulPreferenceCreate(&preference), "offer a workspace");
  must_succeed(
      cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                           &workspace_bytes, sizeof workspace_bytes),
      "offer a workspace");

  constexpr int most_proposals = 8;
  cublasLtMatmulHeuristicResult_t proposals[most_proposals] = {};
  int found = 0;
  if (cublasLtMatmulAlgoGetHeuristic(library, matmul, operand, operand, result, result, preference,
                                     most_proposals, proposals, &found) != CUBLAS_STATUS_SUCCESS) {
    return never;
  }
  const Scale beta = 0;
  double best = never;
  for (int i = 0; i < found; ++i) {
    const auto start = [&] {
      return cublasLtMatmul(library, matmul, &alpha, left, operand, right, operand, &beta, output,
                            result, output, result, &proposals[i].algo, workspace, workspace_bytes,
                            nullptr);
    };
    best = std::min(best, milliseconds_each(start));
  }
  return best;
}

}  // namespace

int main(int count, char** words) {
  const int size = count == 2 ? std::atoi(words[1]) : 0;
  if (size <= 0) {
    std::fputs("Usage: cublas_benchmark N\n", stderr);
    return 2;
  }
  const double best = std::min(best_milliseconds(size, CUDA_R_8I, CUDA_R_32F, 1e-4F),
                               best_milliseconds(size, CUDA_R_32I, CUDA_R_32I, 1));
  must_succeed(best < never ? 0 : CUBLAS_STATUS_NOT_SUPPORTED, "find an int8 algorithm");
  std::printf("%.5f\n", best);
  return 0;
}
