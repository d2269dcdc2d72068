gstreamer_option = get_option('gstreamer').disable_auto_if(get_option('wheel') or meson.is_subproject())
gstreamer_video = dependency('gstreamer-video-1.0', version: '>= 1.20', required: gstreamer_option, include_type: 'system')
font = dependency('stb', required: gstreamer_option, include_type: 'system')
if not gstreamer_video.found() or not font.found()
  subdir_done()
endif
analytics = dependency('gstreamer-analytics-1.0', version: '>= 1.24', required: false, include_type: 'system')

gstreamer_plugin = shared_module(
  'gstkvant',
  files('../picture/drawing.c', 'frames.cpp', 'infer.cpp', 'overlay.cpp', 'plugin.cpp', 'properties.cpp', 'results.cpp'),
  cpp_args: [version_define] + (analytics.found() ? ['-DKVANT_WITH_ANALYTICS'] : []),
  dependencies: [kvant_dep, gstreamer_video, analytics, font.partial_dependency(compile_args: true)],
  gnu_symbol_visibility: 'hidden',
  link_args: '-Wl,--no-undefined',
  install: true,
  install_dir: get_option('libdir') / 'gstreamer-1.0',
)
