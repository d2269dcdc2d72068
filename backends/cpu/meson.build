setup_sources += files(
  'conv/other_convolutions.cpp',
  'conv/pixel_folding.cpp',
  'conv/transposed_convolution.cpp',
  'cpu_backend.cpp',
  'gemm/weighted_gemm.cpp',
  'instruction_sets.cpp',
  'ops/byte_table.cpp',
  'ops/operators.cpp',
  'ops/recurrent.cpp',
  'ops/sampling.cpp',
  'passes/arrange_axes.cpp',
  'passes/chain_row_tiles.cpp',
  'passes/fuse_attention.cpp',
  'passes/fuse_epilogues.cpp',
  'passes/packed_weight_bytes.cpp',
  'passes/share_dynamic_codes.cpp',
  'passes/unify_signs.cpp',
  'peak.cpp',
  'threading/cpu_quota.cpp',
  'threading/processors.cpp',
)

compute_sources += files(
  'conv/chain.cpp',
  'conv/depthwise.cpp',
  'conv/depthwise_packing.cpp',
  'conv/float_pixels.cpp',
  'conv/float_winograd.cpp',
  'conv/winograd.cpp',
  'conv/winograd_packing.cpp',
  'gemm/block_gemm.cpp',
  'gemm/checked_gemm.cpp',
  'gemm/computed_matmul.cpp',
  'gemm/dynamic_quantizer.cpp',
  'gemm/epilogue.cpp',
  'gemm/float_gemm.cpp',
  'gemm/fused_attention.cpp',
  'gemm/int4_gemm.cpp',
  'gemm/integer_gemm.cpp',
  'gemm/integer_problem.cpp',
  'gemm/matvec.cpp',
  'gemm/pack_panels.cpp',
  'gemm/packed_gemm.cpp',
  'gemm/packing.cpp',
  'gemm/requantizer.cpp',
  'gemm/row_panels.cpp',
  'gemm/row_tiles.cpp',
  'gemm/saturation_plan.cpp',
  'gemm/wide_matmul.cpp',
  'ops/attention.cpp',
  'ops/binary.cpp',
  'ops/copies.cpp',
  'ops/float_streams.cpp',
  'ops/masks.cpp',
  'ops/paged_attention.cpp',
  'ops/pooling.cpp',
  'ops/reductions.cpp',
  'ops/resize.cpp',
  'ops/rotary_embedding.cpp',
  'ops/row_wise.cpp',
  'ops/transposing.cpp',
  'ops/unary.cpp',
  'threading/thread_pool.cpp',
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
  ['portable', files('portable.cpp'), cpp.get_supported_arguments('-fvect-cost-model=dynamic', '-ftree-vectorize')],
  ['blas', files('gemm/blas.cpp'), ['-DKVANT_OPENBLAS="@0@"'.format(openblas_path)]],
]

if host_machine.cpu_family() == 'x86_64'
  subdir('x86')
elif host_machine.cpu_family() == 'aarch64' or cpp.get_define('__ARM_PCS_VFP') == '1'
  subdir('arm')
else
  setup_sources += files('other_processor.cpp')
endif

# Without the second, GCC works pointers out anew after each short loop, at a greater cost.
kernel_flags = cpp.get_id() == 'gcc' ? ['-falign-jumps=1', '-fno-tree-scev-cprop'] : []
# Few processors are left with the portable set, so it is kept small.
foreach unit : cpu_units
  level = unit[0] == 'portable' ? '2' : '3'
  core_parts += static_library(
    'kvant-cpu-' + unit[0],
    unit[1],
    cpp_args: unit[2] + kernel_flags,
    include_directories: root_include,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: get_option('optimization') == '0' ? [] : ['optimization=' + level],
  )
endforeach
