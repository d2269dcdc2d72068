foreach name : [
  'sitecustomize.py',
]
  configure_file(input: name, output: name, copy: true)
  python.install_sources(name, pure: false, subdir: 'kvant/_startup')
endforeach
