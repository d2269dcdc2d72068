# The tests build both lists again, for the CPU.
cuda_host_sources = files(
  'context.cpp',
  'device.cpp',
  'launch_graph.cpp',
  'module.cpp',
  'segment.cpp',
  'segment_program.cpp',
  'step.cpp',
  'steps/attention_steps.cpp',
  'steps/block_steps.cpp',
  'steps/byte_gemm_steps.cpp',
  'steps/depthwise_steps.cpp',
  'steps/describe.cpp',
  'steps/dynamic_steps.cpp',
  'steps/elementwise_steps.cpp',
  'steps/page_steps.cpp',
  'steps/row_steps.cpp',
  'steps/gemm_form.cpp',
  'steps/gemm_steps.cpp',
  'steps/sampling_steps.cpp',
  'steps/steps.cpp',
)
cuda_kernel_sources = files(
  'kernels/attention.cpp',
  'kernels/blocks.cpp',
  'kernels/elementwise.cpp',
  'kernels/float_products.cpp',
  'kernels/frames.cpp',
  'kernels/pages.cpp',
  'kernels/row_wise.cpp',
  'kernels/gemm.cpp',
  'kernels/sampling.cpp',
  'kernels/tiled_gemm.cpp',
)
# See module.cpp.
cuda_link_flags = ['-Wl,--wrap=__cxa_atexit']

cuda_option = get_option('cuda').require(
  not meson.is_cross_build(),
  error_message: 'build the CUDA module on the device, with its own toolkit',
)
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: cuda_option)
cuda_module = []
cuda_runtime = dependency('', required: false)
if not nvcc.found()
  subdir_done()
endif

# This fails before CUDA 12, and with a host compiler that nvcc refuses. It also says where the
# toolkit is, which the path of a link or a wrapper does not.
nvcc_trial = run_command(nvcc, '-v', '-std=c++20', '-M', '-x', 'cu', '/dev/null', check: false)
if nvcc_trial.returncode() != 0
  problem = 'the CUDA module needs CUDA 12 or later, and a g++ that nvcc accepts:\n' + nvcc_trial.stderr()
  assert(not cuda_option.enabled(), problem)
  warning(problem)
  subdir_done()
endif

toolkit_roots = []
foreach line : nvcc_trial.stderr().split('\n')
  if line.startswith('#$ TOP=')
    toolkit_roots += line.split('=')[1].strip()
  endif
endforeach
toolkit_include_args = []
toolkit_library_folders = []
foreach root : toolkit_roots
  if import('fs').exists(root / 'include/cuda_runtime_api.h')
    toolkit_include_args += ['-isystem', root / 'include']
  endif
  toolkit_library_folders += [root / 'lib64', root / 'lib']
endforeach
cudart = cpp.find_library('cudart_static', dirs: toolkit_library_folders, required: cuda_option)
if not cudart.found()
  subdir_done()
endif
cuda_runtime = declare_dependency(
  compile_args: toolkit_include_args,
  dependencies: [cudart, cpp.find_library('rt', required: false)],
)

cuda_targets = get_option('gpu_targets')
if cuda_targets.length() == 0
  offered = run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
  foreach target : ['72', '80', '87', '90', '110']
    if 'sm_' + target in offered
      cuda_targets += target
    endif
  endforeach
endif

# From sm_80 on the source is the same but for sm_90's warpgroups, so it is compiled to PTX once.
# Newer GPUs run that PTX.
target_args = ['-gencode', 'arch=compute_80,code=compute_80']
foreach target : cuda_targets
  code = target == '90' ? '90a' : target
  source = target == '90' or target.to_int() < 80 ? code : '80'
  target_args += ['-gencode', 'arch=compute_@0@,code=sm_@1@'.format(source, code)]
endforeach

cuda_kernels = custom_target(
  'cuda-kernels',
  input: 'kernels.cu',
  output: 'kernels.o',
  depfile: 'kernels.d',
  command: [
    nvcc, '-std=c++20', '-O2', '-I' + meson.project_source_root(), target_args,
    # The same bits as the CPU.
    '--fmad=false', '--ftz=false', '--prec-div=true', '--prec-sqrt=true',
    '-Xptxas', '--warn-on-spills', '-Wno-deprecated-gpu-targets',
    get_option('werror') ? ['--Werror', 'all-warnings'] : [],
    '-Xcompiler', '-fPIC,-fvisibility=hidden', '-Xfatbin', '-compress-all',
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

cuda_module = shared_module(
  'kvant-cuda',
  cuda_host_sources,
  'driver.cpp',
  cuda_kernels,
  cpp_args: version_define,
  dependencies: [core, cuda_runtime],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: cuda_link_flags + [
    '-Wl,--gc-sections',
    '-Wl,--no-undefined',
    '-Wl,--version-script=' + meson.current_source_dir() / 'module.map',
  ],
  link_depends: 'module.map',
  override_options: size_options,
  install: true,
  install_dir: get_option('wheel') ? package_folder / 'kvant' : module_folder,
  install_tag: 'runtime',
)
