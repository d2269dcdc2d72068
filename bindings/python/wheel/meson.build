# Whoever runs pip has read no list of packages, so all that are missing are named at once.
missing_packages = []
foreach package, name : {
  'libcli11-dev': 'CLI11',
  'libexif-dev': 'libexif',
  'libjpeg-dev': 'libjpeg',
  'libminizip-dev': 'minizip',
  'libpcre2-dev': 'libpcre2-8',
  'libpng-dev': 'libpng',
  'libsndfile1-dev': 'sndfile',
  'libstb-dev': 'stb',
  'libwebp-dev': 'libwebp',
  'libxxhash-dev': 'libxxhash',
  'nlohmann-json3-dev': 'nlohmann_json',
  'zlib1g-dev': 'zlib',
}
  missing_packages += dependency(name, required: false).found() ? [] : [package]
endforeach
foreach package, header : {
  'libflatbuffers-dev': 'flatbuffers/flatbuffers.h',
  'libiniparser-dev': 'iniparser/iniparser.h',
  'libprotozero-dev': 'protozero/pbf_reader.hpp',
  'libutfcpp-dev': 'utf8.h',
}
  missing_packages += cpp.has_header(header) ? [] : [package]
endforeach
foreach package, program : {'flatbuffers-compiler': 'flatc', 'pkg-config': 'pkg-config'}
  missing_packages += find_program(program, native: true, required: false).found() ? [] : [package]
endforeach
wheel_python = import('python').find_installation()
missing_packages += wheel_python.dependency(required: false).found() ? [] : ['python3-dev']
if missing_packages.length() > 0
  error('Kvant needs more to build. On Debian or Ubuntu:\n\n    sudo apt install ' + ' '.join(missing_packages) + '\n')
endif

# The libraries lie in the package, and find each other there.
package_folder = wheel_python.get_install_dir(pure: false) / 'kvant'
library_place = {'install_dir': package_folder}
add_project_link_arguments('-Wl,-rpath,$ORIGIN', language: 'cpp')
