logdump_needs = [params, drivers, dependency('libedit')]
logdump = declare_dependency(dependencies: logdump_needs,
  link_with: static_library('logdump', files(
    'session.c',
    'show.c',
    'sieve.c',
    'walk.c',
  ), dependencies: logdump_needs))
