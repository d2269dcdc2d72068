if not with_generation
  subdir_done()
endif

generation_parts = []
foreach name, part : {
  'generation': [generation_sources + files('generation_api.cpp', 'runner_decoder.cpp'), 's', []],
  'sampler': [sampler_sources, '2', vector_flags],
}
  generation_parts += static_library(
    'kvant-' + name + '-part',
    part[0],
    cpp_args: optimized ? part[2] : [],
    include_directories: [api_include, root_include],
    dependencies: pcre2,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: ['unity_size=100'] + (optimized ? ['optimization=' + part[1]] : []),
  )
endforeach
# For programs that hold the library's own parts.
generation = declare_dependency(link_with: generation_parts, dependencies: pcre2)

generation_library = shared_library(
  'kvant-generation',
  files('../../base/error.cpp', '../../base/float_mode.cpp', '../guard.cpp'),
  link_whole: generation_parts,
  include_directories: root_include,
  dependencies: [kvant_dep, pcre2, dependency('threads')],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,--version-script=' + exports] + link_flags,
  link_depends: exports,
  override_options: size_options,
  soversion: 0,
  install: true,
  kwargs: library_place,
)
kvant_generation_dep = declare_dependency(link_with: generation_library, dependencies: kvant_dep)
meson.override_dependency('kvant-generation', kvant_generation_dep)

install_headers('../include/kvant/generation.h', '../include/kvant/generation.hpp', subdir: 'kvant')
import('pkgconfig').generate(
  name: 'kvant-generation',
  description: 'Text from language models, on Kvant',
  libraries: ['-L${libdir}', '-lkvant-generation'],
  requires: 'kvant',
)
