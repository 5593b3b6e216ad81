# Each file of the page becomes the numbers of a C initialiser. They are made at setup, so that
# the sources can be linted before they are built.
foreach file : ['index.html', 'page.css', 'page.js']
  configure_file(input: 'page' / file, output: file + '.bytes', capture: true,
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'])
endforeach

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
