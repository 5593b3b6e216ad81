cli_needs = [http, monitor, dependency('ncursesw'), shell, logdump, manager, workers, home, params, link, base]
cli = declare_dependency(dependencies: cli_needs,
  link_with: static_library('cli', files(
    'appliance.c',
    'blueprint.c',
    'check.c',
    'logdump.c',
    'course.c',
    'cutover.c',
    'guardian.c',
    'promotion.c',
    'reversal.c',
    'roll.c',
    'tables.c',
    'doctor.c',
    'preflight.c',
    'reload.c',
    'keygen.c',
    'manager.c',
    'manual.c',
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

programs = {}
foreach program, verb : {
  'ggsci': '&verb_shell',
  'logdump': '&verb_logdump',
  'strait': 'NULL',
}
  programs += {program: executable(program, 'main.c', c_args: '-DONLY_VERB=' + verb,
    dependencies: cli, install: true)}
endforeach

installed = [programs['ggsci'], programs['logdump'],
  executable('strait-link', 'link_main.c', dependencies: [cli, link_process], install: true)]

completions = get_option('datadir') / 'bash-completion/completions'
manuals = get_option('mandir') / 'man1'
foreach file, folder : {
  'ggsci.1': manuals,
  'logdump.1': manuals,
  'strait.1': manuals,
  'strait.bash': completions,
}
  installed += custom_target(file, output: file, command: [programs['strait'], 'manual', file],
    capture: true, install: true, install_dir: folder)
endforeach
foreach name : ['ggsci.bash', 'logdump.bash']
  install_symlink(name, pointing_to: 'strait.bash', install_dir: completions)
endforeach

# All that `meson install` needs, without the tests.
alias_target('installed', installed)
