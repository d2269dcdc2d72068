# Settings need the INI reader too, so only the importer can be switched off.
iniparser = dependency('iniparser', required: false)
if not iniparser.found()  # 4.1 has no pkg-config file in Debian
  iniparser = cpp.find_library('iniparser', has_headers: 'iniparser/iniparser.h')
endif
core_dependencies += iniparser

setup_sources += files(
  'ini_file.cpp',
  'line_parser.cpp',
  'nntrainer_tensor.cpp',
  'nntrainer_variants.cpp',
  'words.cpp',
)

if get_option('ini').allowed()
  enabled_formats.set('KVANT_WITH_INI', true)
  setup_sources += files(
    'builder.cpp',
    'ini_importer.cpp',
    'keys.cpp',
    'layer_types.cpp',
    'network.cpp',
    'weighted_layers.cpp',
    'weights.cpp',
    'window_keys.cpp',
  )
endif
