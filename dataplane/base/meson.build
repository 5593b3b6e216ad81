base_needs = [dependency('threads'), dependency('jansson'), dependency('libxxhash')]
base = declare_dependency(dependencies: base_needs, include_directories: root,
  link_with: static_library('base', files(
    'arena.c',
    'buffer.c',
    'clock.c',
    'counters.c',
    'crash.c',
    'error.c',
    'file.c',
    'log.c',
    'map.c',
    'mark.c',
    'memory.c',
    'request.c',
    'spelling.c',
    'stop.c',
  ), dependencies: base_needs, include_directories: root))
