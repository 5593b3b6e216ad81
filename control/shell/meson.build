shell_needs = [manager, workers, home, params, base, dependency('libedit')]
shell = declare_dependency(dependencies: shell_needs,
  link_with: static_library('shell', files(
    'checkpoint_table.c',
    'commands.c',
    'credentials.c',
    'database.c',
    'files.c',
    'groups.c',
    'info.c',
    'input.c',
    'lifecycle.c',
    'line.c',
    'position.c',
    'send.c',
    'session.c',
  ), dependencies: shell_needs))
