setup_sources += files(
  'files.cpp',
  'formats.cpp',
  'npy/npy.cpp',
)

# An importer's folder that is built sets KVANT_WITH_<FORMAT> here, for formats.cpp.
enabled_formats = configuration_data()

configure_file(output: 'enabled_formats.h', configuration: enabled_formats)
