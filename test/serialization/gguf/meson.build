if enabled_formats.has('KVANT_WITH_GGUF')
  suites += {'gguf': files('gguf_test.cpp')}
endif
