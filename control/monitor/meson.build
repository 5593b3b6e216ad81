monitor_needs = [manager, home, drivers, trail, base]
monitor = declare_dependency(dependencies: monitor_needs,
  link_with: static_library('monitor', files(
    'alerts.c',
    'bottleneck.c',
    'child.c',
    'dials.c',
    'health.c',
    'metrics.c',
    'notes.c',
    'snapshot.c',
    'threads.c',
  ), dependencies: monitor_needs))

install_data('grafana-dashboard.json', 'prometheus-rules.yml')
