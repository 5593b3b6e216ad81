manager_needs = [workers, home, params, trail, base, dependency('libevent_core')]
manager = declare_dependency(dependencies: manager_needs,
  link_with: static_library('manager', files(
    'charge.c',
    'chores.c',
    'companion.c',
    'console.c',
    'manager.c',
    'meter.c',
    'overview.c',
    'process.c',
    'purge.c',
    'removal.c',
    'supervise.c',
  ), dependencies: manager_needs))
