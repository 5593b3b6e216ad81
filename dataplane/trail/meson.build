trail_needs = [base, io, dependency('libzstd'), dependency('libisal')]
trail = declare_dependency(dependencies: trail_needs, include_directories: root,
  link_with: static_library('trail', files(
    'frame.c',
  ), dependencies: trail_needs, include_directories: root))
