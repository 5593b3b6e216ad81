manager_needs = [home, params, trail, base, dependency('libevent_core')]
manager = declare_dependency(dependencies: manager_needs,
  link_with: static_library('manager', files(
    'chores.c',
    'console.c',
    'manager.c',
    'meter.c',
    'process.c',
    'purge.c',
    'supervise.c',
  ), dependencies: manager_needs))
