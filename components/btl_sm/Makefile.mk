component_LTLIBRARIES += components/mca_btl_sm.la
components_mca_btl_sm_la_SOURCES = \
    components/btl_sm/bulk.c \
    components/btl_sm/endpoint.c \
    components/btl_sm/inbox.c \
    components/btl_sm/sm.h
components_mca_btl_sm_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_btl_sm_la_LIBADD = libonward.la
