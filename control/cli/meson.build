cli_needs = [http, monitor, dependency('ncursesw'), shell, logdump, manager, workers, home, params, link, base]
cli = declare_dependency(dependencies: cli_needs,
  link_with: static_library('cli', files(
    'appliance.c',
    'blueprint.c',
    'check.c',
    'logdump.c',
    'doctor.c',
    'preflight.c',
    'reload.c',
    'keygen.c',
    'manager.c',
    'remove.c',
    'shell.c',
    'shorthand.c',
    'status.c',
    'top.c',
    'tune.c',
    'verb.c',
    'verify.c',
    'wait.c',
    'worker.c',
  ), dependencies: cli_needs))

foreach program, verb : {
  'ggsci': '&verb_shell',
  'logdump': '&verb_logdump',
  'strait': 'NULL',
}
  executable(program, 'main.c', c_args: '-DONLY_VERB=' + verb, dependencies: cli, install: true)
endforeach

executable('strait-link', 'link_main.c', dependencies: [cli, link_process], install: true)
