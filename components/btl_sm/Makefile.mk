component_LTLIBRARIES += components/mca_btl_sm.la
components_mca_btl_sm_la_SOURCES = \
    components/btl_sm/bulk.h \
    components/btl_sm/bulk_receive.c \
    components/btl_sm/bulk_send.c \
    components/btl_sm/direct.c \
    components/btl_sm/endpoint.c \
    components/btl_sm/inbox.h \
    components/btl_sm/receive.c \
    components/btl_sm/renew.c \
    components/btl_sm/send.c \
    components/btl_sm/sm.h \
    components/btl_sm/ticket.h \
    components/btl_sm/ways.c
components_mca_btl_sm_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_btl_sm_la_LIBADD = libonward.la
