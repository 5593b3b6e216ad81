flow_needs = [trail]
flow = declare_dependency(dependencies: flow_needs,
  link_with: static_library('flow', files(
    'selection.c',
  ), dependencies: flow_needs))
