project(
  'bayesreg', 'c', 'cython',
  license: 'BSD-3-Clause',
  meson_version: '>=1.13',
  default_options: ['buildtype=release', 'c_std=gnu11,c11'],
)

py = import('python').find_installation(pure: false)

caches = run_command(
  py, '-c', 'import glob, sys; print(*glob.glob("**/__pycache__", root_dir=sys.argv[1], recursive=True))',
  meson.project_source_root() / 'bayesreg', check: true,
).stdout().split()
install_subdir(
  'bayesreg',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: caches,
  exclude_files: ['_kernels/meson.build'],
)

subdir('bayesreg/_kernels')
