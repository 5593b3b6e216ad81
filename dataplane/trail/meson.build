trail_needs = [base, io, dependency('libzstd'), dependency('libisal')]
trail = declare_dependency(dependencies: trail_needs, include_directories: root,
  link_with: static_library('trail', files(
    'builder.c',
    'catalog.c',
    'cipher.c',
    'codec.c',
    'cursor.c',
    'decoder.c',
    'feed.c',
    'files.c',
    'frame.c',
    'head.c',
    'reader.c',
    'record.c',
    'recovery.c',
    'store.c',
    'writer.c',
  ), dependencies: trail_needs, include_directories: root))
