monitor_needs = [manager, home, drivers, trail, base]
monitor = declare_dependency(dependencies: monitor_needs,
  link_with: static_library('monitor', files(
    'bottleneck.c',
    'dials.c',
    'health.c',
    'notes.c',
    'snapshot.c',
    'threads.c',
  ), dependencies: monitor_needs))
