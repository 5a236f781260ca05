component_LTLIBRARIES += components/mca_coll_sm.la
components_mca_coll_sm_la_SOURCES = \
    components/coll_sm/coll_sm.h \
    components/coll_sm/exchange.c \
    components/coll_sm/queue.c \
    components/coll_sm/select.c \
    components/coll_sm/team.c
components_mca_coll_sm_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_coll_sm_la_LIBADD = libonward.la
