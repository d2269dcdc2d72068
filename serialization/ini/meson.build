# Settings need the INI reader too, so only the importer can be switched off.
iniparser = dependency('iniparser', required: false)
if not iniparser.found()  # 4.1 has no pkg-config file in Debian
  iniparser = cpp.find_library('iniparser', has_headers: 'iniparser/iniparser.h')
endif
core_dependencies += iniparser

setup_sources += files(
  'ini_file.cpp',
  'nntrainer_tensor.cpp',
  'value_reader.cpp',
  'words.cpp',
)
