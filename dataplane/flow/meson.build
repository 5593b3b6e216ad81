flow_needs = [trail, dependency('gmp')]
flow = declare_dependency(dependencies: flow_needs,
  link_with: static_library('flow', files(
    'decimal.c',
    'discard.c',
    'expression.c',
    'fold.c',
    'functions.c',
    'logic_functions.c',
    'mapper.c',
    'mapping.c',
    'moment.c',
    'outlet.c',
    'record_functions.c',
    'rows.c',
    'selection.c',
    'shaper.c',
    'text_functions.c',
  ), c_args: '-Wno-missing-field-initializers', dependencies: flow_needs))
