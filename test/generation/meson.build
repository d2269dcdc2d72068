if with_generation and enabled_formats.has('KVANT_WITH_GGUF')
  test(
    'generation',
    executable(
      'generation_test',
      files('generator_test.cpp', 'jinja_test.cpp', 'sampler_test.cpp', 'tokenizer_test.cpp'),
      cpp_args: source_folder_define,
      include_directories: api_include,
      link_with: api_part,
      dependencies: [test_support, generation],
      override_options: test_options,
    ),
    protocol: 'gtest',
    timeout: 900,
  )
endif
