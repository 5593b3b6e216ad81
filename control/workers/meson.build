workers_needs = [home, params, drivers, base]
workers = declare_dependency(dependencies: workers_needs,
  link_with: static_library('workers', files(
    'delivery.c',
    'extract.c',
    'extract_duties.c',
    'guard.c',
    'order.c',
    'peer.c',
    'policy.c',
    'replicat.c',
    'replicat_duties.c',
    'setup.c',
    'splitter.c',
    'statistics.c',
    'tuning.c',
    'vitals.c',
    'worker.c',
  ), dependencies: workers_needs))
