// One unit for nvcc, which would otherwise read the same headers again for each file and target.
#include "backends/cuda/kernels/attention.cpp"
#include "backends/cuda/kernels/elementwise.cpp"
#include "backends/cuda/kernels/gemm.cpp"
#include "backends/cuda/kernels/row_wise.cpp"
#include "backends/cuda/kernels/sampling.cpp"
#include "backends/cuda/kernels/tiled_gemm.cpp"
