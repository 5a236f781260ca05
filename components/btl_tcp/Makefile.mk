component_LTLIBRARIES += components/mca_btl_tcp.la
components_mca_btl_tcp_la_SOURCES = \
    components/btl_tcp/component.c \
    components/btl_tcp/connect.c \
    components/btl_tcp/handshake.c \
    components/btl_tcp/handshake.h \
    components/btl_tcp/network.c \
    components/btl_tcp/network.h \
    components/btl_tcp/receive.c \
    components/btl_tcp/send.c \
    components/btl_tcp/tcp.h \
    components/btl_tcp/wire.c \
    components/btl_tcp/wire.h
components_mca_btl_tcp_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_btl_tcp_la_LIBADD = libonward.la
