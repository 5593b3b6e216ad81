port = declare_dependency(dependencies: base, include_directories: root,
  link_with: static_library('port', files(
    'address.c',
    'host.c',
    'stack.c',
    'udp.c',
    'waiter.c',
  ), dependencies: base, include_directories: root))

# DPDK's compiler flags choose a CPU, so they reach these files alone.
libdpdk = dependency('libdpdk', include_type: 'system')
dpdk_port = declare_dependency(dependencies: [port, libdpdk.partial_dependency(link_args: true)],
  link_with: static_library('dpdk_port', files(
    'af_packet.c',
    'device.c',
    'dpdk.c',
    'eal.c',
    'memif.c',
    'memif_socket.c',
  ), c_args: '-DALLOW_EXPERIMENTAL_API', dependencies: [port, libdpdk], include_directories: root))
