if get_option('gguf').allowed()
  enabled_formats.set('KVANT_WITH_GGUF', true)
  setup_sources += files(
    'decoder_builder.cpp',
    'families.cpp',
    'gguf_file.cpp',
    'rotary_table.cpp',
  )
endif
