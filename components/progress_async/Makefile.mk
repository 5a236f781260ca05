component_LTLIBRARIES += components/mca_progress_async.la
components_mca_progress_async_la_SOURCES = components/progress_async/async.c
components_mca_progress_async_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_progress_async_la_LIBADD = libonward.la
