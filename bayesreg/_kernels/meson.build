# Built once: NAME.pyx becomes bayesreg._kernels.NAME.
modules = [
  'autoregression', 'cached_likelihood', 'chain', 'cpu', 'design', 'factor', 'family', 'lapack',
  'log_density', 'metropolis', 'missing_data', 'missing_patterns', 'noncentered', 'nuts',
  'procrustes', 'scale_prior', 'shrinkage_family', 'shrinkage_linear', 'shrinkage_mixture',
  'shrinkage_quadratic', 'slice', 'sur', 'transport_shrinkage',
]

# Built for each instruction set: simd/NAME.pyx becomes bayesreg._kernels.simd.NAME_VARIANT.
simd_modules = [
  'autoregression_filter',
  'arrays', 'cubature_moments', 'diagnostics', 'factor_filter', 'group_normal',
  'kalman', 'likelihood', 'linear', 'moments', 'sur_density', 'transport_chain', 'variates',
  'varying',
]

# Likewise simd/families/NAME.pyx, the kernel of one likelihood family.
families = [
  'beta',
  'beta_binomial',
  'censored',
  'cox',
  'gamma',
  'gaussian',
  'laplace',
  'logit',
  'lognormal',
  'multinomial',
  'negative_binomial',
  'ordinal',
  'poisson',
  'probit',
  'student_t',
  'tweedie',
  'tweedie_cdf',
  'zero_part',
  'zero_truncated',
]

cc = meson.get_compiler('c')
cython = find_program(meson.get_compiler('cython').cmd_array()[0])

numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()
numpy = declare_dependency(
  compile_args: ['-I' + numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION'],
  dependencies: [
    cc.find_library('npyrandom', dirs: numpy_include / '..' / '..' / 'random' / 'lib'),
    cc.find_library('npymath', dirs: numpy_include / '..' / 'lib'),
    cc.find_library('m', required: false),
  ],
)

# No -ffast-math: the kernels rely on infinities, NaN and the written order of their sums.
c_args = cc.get_supported_arguments(
  '-fno-math-errno', '-fno-trapping-math', '-ffp-contract=fast', '-finline-limit=4000',
)
variants = {'_baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
  avx2 = ['-mavx2', '-mfma']
  variants += {
    '_avx2': avx2,
    '_avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512'],
  }
endif

directives = [
  'language_level=3', 'wraparound=False', 'cdivision=True', 'initializedcheck=False',
  'auto_pickle=False', 'boundscheck=' + get_option('boundscheck').to_string('True', 'False'),
]

# Cython's memoryview support is compiled once, not into every module.
py.extension_module(
  'cython_runtime',
  custom_target(
    output: 'cython_runtime.c', command: [cython, '--generate-shared=@OUTPUT@'],
  ),
  subdir: 'bayesreg/_kernels',
  install: true,
)

foreach directory, names : {'': modules, 'simd': simd_modules, 'simd/families': families}
  package = ('bayesreg/_kernels' / directory).strip('/')
  foreach name : names
    source = custom_target(
      input: directory / name + '.pyx',
      output: name + '.c',
      depfile: name + '.c.dep',
      command: [
        cython, '--depfile', '-X', ','.join(directives), '-I', meson.project_source_root(),
        '--shared=bayesreg._kernels.cython_runtime',
        '--module-name', package.replace('/', '.') + '.' + name, '@INPUT@', '-o', '@OUTPUT@',
      ],
    )
    # One translation to C serves every variant: only the entry point's name differs.
    foreach suffix, flags : directory == '' ? {'': []} : variants
      py.extension_module(
        name + suffix,
        source,
        c_args: c_args + flags + ['-DPyInit_@0@=PyInit_@0@@1@'.format(name, suffix)],
        dependencies: numpy,
        subdir: package,
        install: true,
      )
    endforeach
  endforeach
endforeach
