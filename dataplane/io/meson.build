io_needs = [base, dependency('liburing'), dependency('hwloc')]
io = declare_dependency(dependencies: io_needs, include_directories: root,
  link_with: static_library('io', files(
    'disk.c',
    'kernel_disk.c',
    'placement.c',
    'ring.c',
  ), dependencies: io_needs, include_directories: root))
