TCP_TESTS = test/components/btl_tcp/wire_test test/components/btl_tcp/handshake_test \
    test/components/btl_tcp/stream_test test/components/btl_tcp/network_test
check_PROGRAMS += $(TCP_TESTS)
TESTS += $(TCP_TESTS)

# The tests speak the wire format themselves, to play a peer that is slow or wrong.
check_LTLIBRARIES += test/components/btl_tcp/libpair.la
test_components_btl_tcp_libpair_la_SOURCES = components/btl_tcp/wire.c \
    test/components/btl_tcp/pair.c test/components/btl_tcp/pair.h
test_components_btl_tcp_libpair_la_CPPFLAGS = $(AM_CPPFLAGS)
test_components_btl_tcp_libpair_la_LDFLAGS =

test_components_btl_tcp_wire_test_LDADD = test/components/btl_tcp/libpair.la $(LDADD)
test_components_btl_tcp_handshake_test_LDADD = test/components/btl_tcp/libpair.la $(LDADD)
test_components_btl_tcp_network_test_LDADD = test/components/btl_tcp/libpair.la $(LDADD)
test_components_btl_tcp_stream_test_LDADD = test/components/btl_tcp/libpair.la $(LDADD)
test_components_btl_tcp_stream_test_LDFLAGS = $(AM_LDFLAGS) -export-dynamic
