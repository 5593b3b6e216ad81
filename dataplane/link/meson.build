link_needs = [trail, port, dependency('libngtcp2'), dependency('libngtcp2_crypto_gnutls')]
link = declare_dependency(dependencies: link_needs, include_directories: root,
  link_with: static_library('link', files(
    'channel.c',
    'collector.c',
    'handshake.c',
    'outbox.c',
    'pump.c',
    'quic.c',
    'quic_connection.c',
    'stream.c',
    'tcp.c',
  ), dependencies: link_needs, include_directories: root))
