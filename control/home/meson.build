home_needs = [trail, base, dependency('sqlite3')]
home = declare_dependency(dependencies: home_needs,
  link_with: static_library('home', files(
    'ask.c',
    'checkpoint.c',
    'credentials.c',
    'default_key.c',
    'downstream.c',
    'events.c',
    'home.c',
    'presence.c',
    'registry.c',
    'report.c',
    'store.c',
    'stretch.c',
  ), dependencies: home_needs))
