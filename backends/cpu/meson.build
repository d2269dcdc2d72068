setup_sources += files(
  'cpu_backend.cpp',
  'cpu_quota.cpp',
  'drivers/byte_table.cpp',
  'drivers/drivers.cpp',
  'drivers/pixel_folding.cpp',
  'drivers/recurrent.cpp',
  'drivers/weighted_product.cpp',
  'instruction_sets.cpp',
  'passes/arrange_axes.cpp',
  'passes/chain_bands.cpp',
  'passes/fuse_followups.cpp',
  'passes/packed_weight_bytes.cpp',
  'passes/unify_signs.cpp',
  'peak.cpp',
  'processors.cpp',
)

compute_sources += files(
  'drivers/bands.cpp',
  'drivers/binary.cpp',
  'drivers/chain.cpp',
  'drivers/computed_matmul.cpp',
  'drivers/depthwise_packing.cpp',
  'drivers/depthwise_sums.cpp',
  'drivers/dynamic_quantizer.cpp',
  'drivers/float_product.cpp',
  'drivers/gemm_sums.cpp',
  'drivers/integer_problem.cpp',
  'drivers/integer_product.cpp',
  'drivers/lines.cpp',
  'drivers/matvec_sums.cpp',
  'drivers/moves.cpp',
  'drivers/nibble_product.cpp',
  'drivers/packing.cpp',
  'drivers/pooling.cpp',
  'drivers/real_streams.cpp',
  'drivers/resize.cpp',
  'drivers/screened_sums.cpp',
  'drivers/screening_plan.cpp',
  'drivers/sum_finisher.cpp',
  'drivers/transposed_convolution.cpp',
  'drivers/transposing.cpp',
  'drivers/unary.cpp',
  'drivers/winograd_packing.cpp',
  'drivers/winograd_sums.cpp',
  'thread_pool.cpp',
)

openblas_path = ''
if get_option('openblas')
  openblas_path = get_option('openblas_path')
  if openblas_path == ''
    multiarch = run_command(cpp.cmd_array(), '-print-multiarch', check: false).stdout().strip()
    openblas_path = '/usr/lib' / multiarch / 'openblas-serial/libopenblas.so.0'
  endif
endif

# Sources with flags of their own: [name, file, flags]. Only these may use more than the
# architecture's baseline, and each is a library of its own, so unity builds never mix them.
cpu_units = [
  ['portable', files('portable.cpp'), []],
  ['blas', files('drivers/blas.cpp'), ['-DKVANT_OPENBLAS="@0@"'.format(openblas_path)]],
]

if host_machine.cpu_family() == 'x86_64'
  subdir('x86')
elif host_machine.cpu_family() == 'aarch64' or cpp.get_define('__ARM_PCS_VFP') == '1'
  subdir('arm')
else
  setup_sources += files('other_processor.cpp')
endif

foreach unit : cpu_units
  core_parts += static_library(
    'kvant-cpu-' + unit[0],
    unit[1],
    cpp_args: unit[2],
    include_directories: root_include,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: get_option('optimization') == '0' ? [] : ['optimization=3'],
  )
endforeach
