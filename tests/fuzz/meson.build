# With clang these are libFuzzer programs; docs/testing.md has the commands. Any other compiler
# only checks that they build.
foreach name, needs : {
  'params': [params],
}
  source = 'fuzz_@0@.c'.format(name)
  if meson.get_compiler('c').get_id() == 'clang'
    executable('fuzz_' + name, source, dependencies: needs, link_args: '-fsanitize=fuzzer',
      build_by_default: false)
  else
    static_library('fuzz_' + name, source, dependencies: needs)
  endif
endforeach
