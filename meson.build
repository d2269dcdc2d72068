project(
  'kvant',
  'cpp', 'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  # Most of a file's compile time goes to headers and templates that its neighbours use too.
  default_options: ['cpp_std=c++20', 'c_std=c11', 'buildtype=release', 'warning_level=2', 'unity=on', 'unity_size=12'],
)

cpp = meson.get_compiler('cpp')

# The same bits everywhere: no fused or reordered float operations but those that we write. The last
# two flags change no result; they let loops with selects and square roots vectorize.
add_project_arguments(
  '-ffp-contract=off',
  '-fno-fast-math',
  '-fno-math-errno',
  '-fno-trapping-math',
  '-D_FILE_OFFSET_BITS=64',
  '-Wno-missing-field-initializers',
  '-ffunction-sections',
  '-fdata-sections',
  language: 'cpp',
)

# Before Meson 0.63 a subproject has its parent's standard.
if meson.is_subproject() and get_option('cpp_std') != 'c++20'
  add_project_arguments('-std=c++20', language: 'cpp')
endif

# Type names, and cold halves with unwind tables of their own, would be a fortieth of the library.
small_code_flags = ['-fno-rtti'] + cpp.get_supported_arguments('-fno-reorder-blocks-and-partition')

# The shared library's setup code is optimized as a whole, which makes it much smaller. Programs link
# the objects' ordinary code, since that is quicker.
optimized = get_option('optimization') in ['2', '3']
whole_program_flags = []
whole_program_link_flags = []
if optimized and cpp.get_id() == 'gcc' and not get_option('b_lto')
  whole_program_flags = ['-flto', '-ffat-lto-objects']
  whole_program_link_flags = ['-flto=auto', '-fuse-linker-plugin']
  add_project_link_arguments('-fno-use-linker-plugin', language: 'cpp')
endif

root_include = include_directories('.')
version_define = '-DKVANT_VERSION_TEXT="@0@"'.format(meson.project_version())

# Each folder adds to these. Code that runs once per load is built for size, which is also quicker
# to compile; code that runs in a model's loop, for speed.
setup_sources = []
compute_sources = []
generated_headers = []
core_parts = []
core_dependencies = [dependency('threads'), cpp.find_library('dl', required: false)]

# ARMv6, which 32-bit Raspberry Pi OS compiles for, has no instructions for 64-bit atomics.
needs_libatomic = not cpp.links(
  '''#include <atomic>
  std::atomic<unsigned long long> count;
  int main() { return static_cast<int>(++count); }''',
  name: '64-bit atomics without libatomic',
)
if needs_libatomic
  core_dependencies += cpp.find_library('atomic')
endif

library_place = {}
if get_option('wheel')
  subdir('bindings/python/wheel')
endif

subdir('base')
subdir('tensor')
subdir('layers')
subdir('graph')
subdir('backends')
subdir('serialization')
subdir('image')
subdir('runtime')
subdir('vision')
subdir('generation')
subdir('quantization')

size_options = optimized ? ['optimization=s'] : []
vector_flags = cpp.get_supported_arguments('-ftree-vectorize', '-fvect-cost-model=dynamic')
# What loops need is always inlined. Inlining the rest freely costs a twentieth of the library.
inlining_flags = cpp.get_id() != 'gcc' ? [] : [
  '--param=early-inlining-insns=2',
  '--param=max-inline-insns-auto=4',
  '--param=max-inline-insns-single=15',
  '-falign-functions=1',
  '-falign-jumps=1',
]
foreach name, part : {'setup': [setup_sources, 's', whole_program_flags], 'compute': [compute_sources, '2', vector_flags + inlining_flags]}
  # Meson 1.0 and earlier look for one object too many if the sources fill the last unity file.
  unity_size = get_option('unity_size')
  foreach attempt : range(8)
    unity_size += part[0].length() % unity_size == 0 ? 1 : 0
  endforeach
  core_parts += static_library(
    'kvant-' + name,
    part[0] + generated_headers,
    cpp_args: optimized ? part[2] + small_code_flags : [],
    include_directories: root_include,
    dependencies: core_dependencies,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: ['unity_size=@0@'.format(unity_size)] + (optimized ? ['optimization=' + part[1]] : []),
  )
endforeach

# One archive alone: an object for whole-program optimization may be taken twice from two.
core_objects = []
foreach part : core_parts
  core_objects += part.extract_all_objects(recursive: false)
endforeach
core_library = static_library('kvant-core', objects: core_objects)
core = declare_dependency(
  link_with: core_library,
  include_directories: root_include,
  dependencies: core_dependencies,
)

# Binding all symbols at once is quicker than one by one during the first load.
link_flags = ['-Wl,--gc-sections', '-Wl,-z,now']
# The loader must know packed relocations too, which came with glibc 2.36, as did arc4random.
if cpp.has_function('arc4random', prefix: '#include <stdlib.h>')
  link_flags += cpp.get_supported_link_arguments('-Wl,-z,pack-relative-relocs')
endif

subdir('backends/cuda')
subdir('api')
subdir('bindings')
subdir('Applications')
subdir('benchmarks')

gtest = dependency('gtest_main', required: get_option('tests'))
if gtest.found()
  subdir('test')
endif
