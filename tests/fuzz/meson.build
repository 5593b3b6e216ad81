memory_disk = declare_dependency(dependencies: support, sources: files('../sim/memory_disk.c'))

# fuzz_NAME.c, and what it needs. It starts from the inputs in the folder NAME, if there is one.
foreach name, needs : {
  'link': [link, memory_disk],
  'packet': [port, trail],
  'params': [params],
  'pgoutput': [drivers, params, memory_disk],
  'trail': [trail],
}
  source = 'fuzz_@0@.c'.format(name)
  if not get_option('fuzz')
    # Never built, but this is how the linter learns its flags.
    static_library('fuzz_' + name, source, dependencies: needs, build_by_default: false)
    continue
  endif
  corpus = meson.current_build_dir() / 'corpus' / name
  seeds = import('fs').is_dir(name) ? [meson.current_source_dir() / name] : []
  run_command('mkdir', '-p', corpus, check: true)
  test('fuzz_' + name,
    executable('fuzz_' + name, source, dependencies: needs, link_args: '-fsanitize=fuzzer',
      build_by_default: false),
    args: ['-max_total_time=4', '-timeout=20', corpus, seeds], suite: 'fuzz', timeout: 0)
endforeach
