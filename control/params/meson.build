# Keyword tables leave most fields zero.
params = declare_dependency(dependencies: flow,
  link_with: static_library('params', files(
    'config.c',
    'expand.c',
    'grammar.c',
    'group_parameters.c',
    'lexer.c',
    'login.c',
    'manager_parameters.c',
    'parameters.c',
    'phrase.c',
    'problems.c',
    'reference.c',
    'rules.c',
    'words.c',
  ), c_args: '-Wno-missing-field-initializers', dependencies: flow))
