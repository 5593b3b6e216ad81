test('simulation', executable('test_simulation', files(
      'hosts.c',
      'invariants.c',
      'memory_disk.c',
      'test_simulation.c',
      'wire.c',
      'world.c',
    ), link_args: '-Wl,--wrap=collector_step,--wrap=gnutls_rnd',
    dependencies: [support, link],
    build_by_default: false),
  protocol: 'tap', env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'}, timeout: 120)
