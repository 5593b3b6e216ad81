project('strait', 'c', version: '0.1.0', license: 'MIT', meson_version: '>= 1.0',
  default_options: ['warning_level=2', 'werror=true', 'buildtype=debugoptimized'])

# clang is for the sanitizers and fuzzers.
compiler = meson.get_compiler('c')
if not compiler.version().version_compare(compiler.get_id() == 'clang' ? '>= 22' : '>= 16')
  error('Strait needs GCC 16 or clang 22, and this is @0@ @1@: name another compiler in CC'.format(
    compiler.get_id(), compiler.version()))
endif

# Debian's meson has no c_std for C23.
add_project_arguments('-std=gnu23', '-D_GNU_SOURCE',
  '-DSTRAIT_VERSION="@0@"'.format(meson.project_version()), language: 'c')

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

# Every include names its file from the top of the tree.
root = include_directories('.')

subdir('dataplane/base')
subdir('dataplane/io')
subdir('dataplane/trail')
subdir('dataplane/flow')
subdir('dataplane/port')
subdir('dataplane/link')
subdir('drivers')
subdir('control/params')
subdir('control/home')
subdir('control/workers')
subdir('control/workers/link')
subdir('control/manager')
subdir('control/monitor')
subdir('control/http')
subdir('control/shell')
subdir('control/logdump')
subdir('control/cli')
subdir('tests')
