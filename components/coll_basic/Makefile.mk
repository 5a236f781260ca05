component_LTLIBRARIES += components/mca_coll_basic.la
components_mca_coll_basic_la_SOURCES = \
    components/coll_basic/algorithms.h \
    components/coll_basic/allgather.c \
    components/coll_basic/alltoall.c \
    components/coll_basic/blocks.h \
    components/coll_basic/inter.c \
    components/coll_basic/reduce.c \
    components/coll_basic/rooted.c \
    components/coll_basic/scan.c \
    components/coll_basic/select.c
components_mca_coll_basic_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_coll_basic_la_LIBADD = libonward.la
