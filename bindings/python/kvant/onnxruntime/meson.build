foreach name : [
  '__init__.py',
  '_binding.py',
  '_errors.py',
  '_options.py',
  '_providers.py',
  '_session.py',
  '_trace.py',
  '_values.py',
]
  configure_file(input: name, output: name, copy: true)
  python.install_sources(name, pure: false, subdir: 'kvant/onnxruntime')
endforeach
subdir('capi')
