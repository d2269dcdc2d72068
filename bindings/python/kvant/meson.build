foreach name : [
  '__init__.py',
  '__main__.py',
  '_arguments.py',
  '_errors.py',
  '_frames.py',
  '_functions.py',
  '_generation.py',
  '_model.py',
  '_model_file.py',
  '_native.pyi',
  '_quantize.py',
  '_recognizer.py',
  '_runner.py',
  '_subgraph.py',
  '_substitute.py',
  '_tensors.py',
  '_types.py',
  'py.typed',
  'tflite.py',
]
  configure_file(input: name, output: name, copy: true)
  python.install_sources(name, pure: false, subdir: 'kvant')
endforeach
subdir('_startup')
subdir('onnxruntime')

python_extension = python.extension_module(
  '_native',
  native_sources,
  include_directories: root_include,
  dependencies: [python_headers.as_system(), pybind11, kvant_generation_dep, kvant_tflite_dep, cpp.find_library('dl', required: false)],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,--gc-sections'],
  override_options: ['unity_size=100'] + (optimized ? ['optimization=2'] : []),
  install: true,
  subdir: 'kvant',
)
