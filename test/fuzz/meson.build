# It links only as scripts/fuzz configures it. Other builds declare it for clang-tidy's sake.
if has_onnx and with_tflite and with_generation and enabled_formats.has('KVANT_WITH_GGUF')
  executable(
    'fuzz-readers',
    'exercise.cpp',
    'language.cpp',
    'mutators.cpp',
    'readers.cpp',
    tflite_schema,
    link_with: api_part,
    dependencies: [core, generation],
    link_args: '-fsanitize=fuzzer',
    # The fuzzer should not be guided by its own code.
    cpp_args: cpp.get_supported_arguments('-fno-sanitize-coverage=inline-8bit-counters,pc-table'),
    build_by_default: false,
  )
endif
