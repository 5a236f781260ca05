component_LTLIBRARIES += components/mca_trace_stats.la
components_mca_trace_stats_la_SOURCES = \
    components/trace_stats/component.c \
    components/trace_stats/record.c \
    components/trace_stats/screen.c \
    components/trace_stats/stats.h \
    components/trace_stats/summary.c
components_mca_trace_stats_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_trace_stats_la_LIBADD = libonward.la
