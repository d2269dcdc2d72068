#include <gtest/gtest.h>

#include <set>

#include "serialization/files.h"
#include "test/api/service/app.h"

namespace kvant::core::testing {
namespace {

TEST(Arguments, EachWrongOneIsAnErrorThatChangesNothing) {
  const AppFiles files;
  const std::string untouched = App(files).state();
  for (const ApiCall& call : api_calls()) {
    for (std::int64_t mistake = 0;; ++mistake) {
      App app(files);
      app.mistake = mistake;
      const kvant_status status = call.make(app);
      SCOPED_TRACE(::testing::Message()
                   << call.name << ", mistake " << mistake << ": " << kvant_last_error());
      if (app.mistake >= 0) {
        EXPECT_EQ(status, KVANT_OK);
        EXPECT_GT(mistake, 0);
        break;
      }
      EXPECT_TRUE(status != KVANT_OK && status != KVANT_ERROR_OUT_OF_MEMORY &&
                  status != KVANT_ERROR_INTERNAL)
          << status;
      EXPECT_TRUE(app.state() == untouched);
    }
  }
}

// Of the functions with no status: whether each gives nothing for NULL, or for what does not exist.
std::map<std::string, bool> gives_nothing(App& s) {
  kvant_tensors_load(s.files.tensors.c_str(), &s.new_list);
  kvant_labels_load(s.model, nullptr, 2, &s.new_labels);
  const auto survives = [](auto free) { return free(nullptr), true; };
  const auto finds_none = [](auto at, auto* owner) {
    return at(owner, 0) != nullptr && at(owner, 2) == nullptr && at(owner, SIZE_MAX) == nullptr &&
           at(nullptr, 0) == nullptr;
  };
  std::size_t bytes = 1;
  kvant_tensor_free(s.runner_tensors[0]);  // which is lent
  return {
      {"kvant_last_error", kvant_last_error() != nullptr},
      {"kvant_version", kvant_version() != nullptr},
      {"kvant_dtype_name", !kvant_dtype_name(-1) && !kvant_dtype_name(KVANT_IQ4_XS + 1)},
      {"kvant_tensor_free", survives(kvant_tensor_free) && !s.state().empty()},
      {"kvant_tensor_name", kvant_tensor_name(nullptr) == nullptr},
      {"kvant_tensor_dtype", kvant_tensor_dtype(nullptr) == 0},
      {"kvant_tensor_shape", kvant_tensor_shape(nullptr).rank == 0},
      {"kvant_tensor_dim_name", !kvant_tensor_dim_name(nullptr, 0) &&
                                    !kvant_tensor_dim_name(s.reals, 2) &&
                                    kvant_tensor_dim_name(s.reals, 1) != nullptr},
      {"kvant_model_entry_count", kvant_model_entry_count(nullptr) == 0},
      {"kvant_model_entry_name", finds_none(kvant_model_entry_name, s.model)},
      {"kvant_tensor_quantization", kvant_tensor_quantization(nullptr).count == 0},
      {"kvant_tensor_count", kvant_tensor_count(nullptr) + kvant_tensor_count(s.description) == 0},
      {"kvant_tensor_bytes", kvant_tensor_bytes(nullptr) + kvant_tensor_bytes(s.description) == 0},
      {"kvant_tensor_data", !kvant_tensor_data(nullptr) && !kvant_tensor_data(s.description)},
      {"kvant_tensor_list_free", survives(kvant_tensor_list_free)},
      {"kvant_tensor_list_count", kvant_tensor_list_count(nullptr) == 0},
      {"kvant_tensor_list_at", finds_none(kvant_tensor_list_at, s.new_list)},
      {"kvant_model_free", survives(kvant_model_free)},
      {"kvant_model_input_count", kvant_model_input_count(nullptr) == 0},
      {"kvant_model_output_count", kvant_model_output_count(nullptr) == 0},
      {"kvant_model_input", finds_none(kvant_model_input, s.model)},
      {"kvant_model_output", finds_none(kvant_model_output, s.model)},
      {"kvant_model_metadata_count", kvant_model_metadata_count(nullptr) == 0},
      {"kvant_model_metadata_key", finds_none(kvant_model_metadata_key, s.model)},
      {"kvant_model_metadata", !kvant_model_metadata(nullptr, "labels", nullptr) &&
                                   !kvant_model_metadata(s.model, nullptr, &bytes) && bytes == 0},
      {"kvant_model_property", !kvant_model_property(nullptr, "domain") &&
                                   !kvant_model_property(s.model, nullptr) &&
                                   !kvant_model_property(s.model, "domain")},
      {"kvant_tensor_source",
       kvant_tensor_source(nullptr).name == nullptr && kvant_tensor_source(s.reals).index == -1},
      {"kvant_buffer_free", survives(kvant_buffer_free)},
      {"kvant_profile_free", survives(kvant_profile_free)},
      {"kvant_comparison_free", survives(kvant_comparison_free)},
      {"kvant_labels_free", survives(kvant_labels_free)},
      {"kvant_labels_name", finds_none(kvant_labels_name, s.new_labels)},
      {"kvant_recognizer_free", survives(kvant_recognizer_free)},
      {"kvant_recognizer_decoder", kvant_recognizer_decoder(nullptr) == nullptr},
      {"kvant_recognizer_frame_options", kvant_recognizer_frame_options(nullptr) == nullptr},
      {"kvant_recognizer_runner", kvant_recognizer_runner(nullptr) == nullptr},
      {"kvant_recognizer_finding",
       !kvant_recognizer_finding(nullptr, 0) && !kvant_recognizer_finding(s.recognizer, 0)},
      {"kvant_runner_free", survives(kvant_runner_free)},
      {"kvant_runner_cancel", survives(kvant_runner_cancel)},
      {"kvant_runner_backend", kvant_runner_backend(nullptr) == nullptr},
  };
}

TEST(Arguments, EveryExportedFunctionIsTried) {
  const AppFiles files;
  App app(files);
  std::set<std::string> tried;
  for (const ApiCall& call : api_calls()) tried.insert(call.name);
  for (const auto& [name, holds] : gives_nothing(app)) {
    EXPECT_TRUE(holds) << name;
    tried.insert(name);
  }
  // scripts/checks/abi.py keeps the header and the exports the same.
  const std::string header(
      as_text(read_file(KVANT_SOURCE_FOLDER "/api/include/kvant/kvant.h").span()));
  std::set<std::string> declared;
  for (std::size_t at = 0; (at = header.find("\nKVANT_API ", at)) != std::string::npos;) {
    at = header.find('(', at);
    const std::size_t start = header.rfind("kvant_", at);
    declared.insert(header.substr(start, at - start));
  }
  EXPECT_EQ(tried, declared) << "Add each new function to calls.cpp, or to gives_nothing.";
}

}  // namespace
}  // namespace kvant::core::testing
