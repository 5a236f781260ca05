component_LTLIBRARIES += components/mca_trace_timeline.la
components_mca_trace_timeline_la_SOURCES = \
    components/trace_timeline/component.c \
    components/trace_timeline/part.h \
    components/trace_timeline/record.c \
    components/trace_timeline/record.h
components_mca_trace_timeline_la_LDFLAGS = $(COMPONENT_FLAGS)
components_mca_trace_timeline_la_LIBADD = libonward.la -ldl

bin_PROGRAMS += tools/onward-trace
tools_onward_trace_SOURCES = \
    components/trace_timeline/json.c \
    components/trace_timeline/main.c \
    components/trace_timeline/merge.c \
    components/trace_timeline/timeline.h
tools_onward_trace_LDFLAGS =
tools_onward_trace_LDADD =
dist_man_MANS += components/trace_timeline/onward-trace.1

# The component and onward-run find the program by a link among the components.
all-local: trace-link
.PHONY: trace-link
trace-link: components/mca_trace_timeline.la
	@test -L components/.libs/onward-trace || $(LN_S) ../../tools/onward-trace components/.libs
install-data-local:
	$(MKDIR_P) "$(DESTDIR)$(componentdir)"
	ln -sfr "$(DESTDIR)$(bindir)/onward-trace" "$(DESTDIR)$(componentdir)/onward-trace"
uninstall-hook:
	rm -f "$(DESTDIR)$(componentdir)/onward-trace"
