plain_trail = declare_dependency(dependencies: trail, sources: files('unit/plain_trail.c'))

# unit/test_NAME.c, and the libraries that it needs.
unit_tests = {
  'appliance': [cli],
  'base': [],
  'cipher': [trail],
  'compressor': [trail],
  'feed': [trail],
  'fold': [flow],
  'footprints': [drivers],
  'home': [home],
  'io': [io],
  'mapper': [params],
  'params': [params],
  'protocol': [plain_trail, link],
  'rows': [flow],
  'scratch': [trail],
  'stack': [port],
  'trail_faults': [plain_trail],
  'trail_files': [plain_trail],
}

cmocka = dependency('cmocka', required: false, disabler: true)
support = declare_dependency(dependencies: [base, cmocka],
  link_with: static_library('support', files(
    'unit/support.c',
  ), dependencies: [base, cmocka], build_by_default: false))

foreach name, needs : unit_tests
  test(name, executable('test_' + name, 'unit/test_@0@.c'.format(name),
      dependencies: [support, needs], build_by_default: false),
    protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 120)
endforeach

executable('link-tool', 'tools/link_tool.c', dependencies: [home, trail])
executable('long-wire', 'tools/long_wire.c', dependencies: port)
executable('sample-trail', 'tools/sample_trail.c', dependencies: trail)
subdir('sim')
subdir('fuzz')
