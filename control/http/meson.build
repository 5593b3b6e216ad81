http_needs = [monitor, dependency('libevent_extra'), dependency('libevent_openssl'),
  dependency('openssl')]
http = declare_dependency(dependencies: http_needs,
  link_with: static_library('http', files(
    'access.c',
    'groups.c',
    'history.c',
    'listener.c',
    'openapi.c',
    'parameters.c',
    'routes.c',
    'server.c',
    'services.c',
    'views.c',
  ), dependencies: http_needs))
