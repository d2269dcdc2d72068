#include "runtime/cuda_module.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <climits>
#include <cstdlib>
#include <map>
#include <mutex>

#include "backends/cuda/module.h"
#include "graph/subgraph.h"
#include "layers/nn/convolution.h"
#include "layers/nn/matmul.h"
#include "runtime/cuda_config.h"
#include "runtime/gpu_check.h"
#include "serialization/files.h"

namespace kvant::core {
namespace {

constexpr std::string_view cuda_module_name = "/libkvant-cuda.so";

// The shared library, or the program, that holds this code. Empty if it cannot be found.
std::string path_of_own_file() {
  Dl_info own{};
  Dl_info program{};
  if (dladdr(cuda_module_name.data(), &own) == 0) return {};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  dladdr(reinterpret_cast<const void*>(getauxval(AT_PHDR)), &program);
  char path[PATH_MAX];
  return realpath(own.dli_fbase == program.dli_fbase ? "/proc/self/exe" : own.dli_fname, path) !=
                 nullptr
             ? path
             : "";
}

std::string find_cuda_module() {
  if (const char* given = secure_getenv("KVANT_CUDA_MODULE"); given != nullptr && *given != 0)
    return given;
  const std::string own_file = path_of_own_file();
  struct stat own{};
  if (stat(own_file.c_str(), &own) == 0) {
    // From the library, from the command, and within a build folder.
    for (const char* folder : {"/kvant", "/../" KVANT_MODULE_FOLDER, "/../backends/cuda"}) {
      const std::string path = text(folder_of(own_file), folder, cuda_module_name);
      // Beside a program in a shared folder, anyone could have left a file.
      struct stat found{};
      if (stat(path.c_str(), &found) == 0 && (found.st_uid == own.st_uid || found.st_uid == 0))
        return path;
    }
  }
  return text(KVANT_INSTALLED_MODULE_FOLDER, cuda_module_name);
}

const cuda::Module& load_cuda_module() {
  const std::string path = find_cuda_module();
  if (struct stat found{}; stat(path.c_str(), &found) != 0) {
    fail(Fault::unavailable, "there is no CUDA module at ", printable(path),
         "; install libkvant-cuda, or build Kvant where nvcc is");
  }
  // A bare name would be looked for among the system's libraries.
  const std::string file = path.front() == '/' ? path : "./" + path;
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* entry = library != nullptr ? dlsym(library, cuda::module_entry_name) : nullptr;
  if (entry == nullptr) {
    const char* cause = dlerror();
    fail(Fault::unavailable,
         "the CUDA module cannot be loaded: ", printable(cause != nullptr ? cause : path),
         "; install libkvant-cuda again");
  }
  const cuda::Module& module = *reinterpret_cast<decltype(&kvant_cuda_module)>(entry)();
  if (std::string_view(module.version) != KVANT_MODULE_VERSION) {
    fail(Fault::unavailable, "the CUDA module ", printable(path), " is version ",
         printable(module.version),
         "; install libkvant-cuda " KVANT_MODULE_VERSION ", the library's version");
  }
  return module;
}

bool is_gemm_layer(const Layer& layer) {
  return layer.as<Convolution>() != nullptr || layer.as<TransposedConvolution>() != nullptr ||
         layer.as<MatMul>() != nullptr;
}

double estimated_products(const Graph& graph, const Node& node) {
  if (graph.has_shapes(node))
    return static_cast<double>(node.layer.multiply_accumulates(graph.operands(node)));
  // An input is dynamic. Image networks use each weight about a hundred times.
  constexpr double uses_of_a_weight = 100;
  if (!is_gemm_layer(node.layer) || node.inputs.size() < 2 || node.inputs[1] == no_value) return 0;
  return static_cast<double>(graph[node.inputs[1]].count()) * uses_of_a_weight;
}

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(const BackendOptions& options) {
  return load_cuda_module().make_backend(options);
}

std::string reason_to_distrust_gpu(const Backend& gpu) {
  static std::mutex mutex;
  // By kind of GPU. Never destroyed, since exit handlers may make runners.
  static auto& wrong_kernels = *new std::map<std::string, std::string_view>;
  const std::lock_guard lock(mutex);
  const std::string kind = gpu.description();
  try {
    if (!wrong_kernels.contains(kind))
      wrong_kernels.emplace(kind, find_wrong_kernels(load_cuda_module().make_backend_to_check()));
  } catch (const Error& error) {
    return text("its check failed: ", error.what());
  }
  const std::string_view family = wrong_kernels[kind];
  return family.empty() ? "" : text("its ", family, " kernels give other bytes than the CPU");
}

bool gains_from_gpu(const Graph& whole) {
  constexpr double fewest_products = 100e6;
  double of_bytes = 0;
  double others = 0;
  for_each_graph(whole, [&](const Graph& graph) {
    for (const Node& node : graph.nodes) {
      const double products = estimated_products(graph, node);
      if (products == 0) continue;
      const bool is_fast = is_gemm_layer(node.layer) && is_8_bit(graph[node.inputs[0]].dtype) &&
                           bits_of(graph[node.inputs[1]].dtype) <= 8 &&
                           graph[node.inputs[1]].quant.block_size() == 0;
      (is_fast ? of_bytes : others) += products;
    }
  });
  return of_bytes >= fewest_products && of_bytes >= 9 * others;
}

}  // namespace kvant::core
