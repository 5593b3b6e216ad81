link_process_needs = [workers, home, params, link, dpdk_port]
link_process = declare_dependency(dependencies: link_process_needs,
  link_with: static_library('link_process', files(
    'collector_task.c',
    'errand.c',
    'lobby.c',
    'network.c',
    'process.c',
    'pump_task.c',
    'relay.c',
    'repair.c',
    'sifter.c',
    'task.c',
  ), dependencies: link_process_needs))
