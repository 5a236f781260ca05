component_LTLIBRARIES += components/mca_coll_hier.la
components_mca_coll_hier_la_SOURCES = \
    components/coll_hier/blocks.c \
    components/coll_hier/coll_hier.h \
    components/coll_hier/lanes.c \
    components/coll_hier/map.c \
    components/coll_hier/select.c \
    components/coll_hier/vectors.c
components_mca_coll_hier_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_coll_hier_la_LIBADD = libonward.la
