setup_sources += files(
  'encoding.cpp',
  'files.cpp',
  'formats.cpp',
  'json.cpp',
  'kvant/checksum.cpp',
  'kvant/graph_reader.cpp',
  'kvant/graph_writer.cpp',
  'kvant/json_tree.cpp',
  'kvant/kvant_file.cpp',
  'kvant/safetensors.cpp',
  'kvant/stored_text.cpp',
  'kvant/version_1.cpp',
  'labels/label_entries.cpp',
  'labels/label_literal.cpp',
  'labels/labels.cpp',
  'npy/npy.cpp',
  'open_file.cpp',
  'permissions.cpp',
  'saving.cpp',
)
core_dependencies += [dependency('nlohmann_json'), dependency('libxxhash')]

# An importer's folder that is built sets KVANT_WITH_<FORMAT> here, for formats.cpp.
enabled_formats = configuration_data()
subdir('gguf')
subdir('ini')
subdir('onnx')
subdir('tflite')

configure_file(output: 'enabled_formats.h', configuration: enabled_formats)
