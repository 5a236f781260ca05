nobase_dist_doc_DATA += README.md docs/architecture.md docs/clusters.md docs/collectives.md \
    docs/components.md docs/extensions.md docs/files.md docs/fortran.md docs/launcher.md \
    docs/messages.md docs/mpi.md docs/mx.md docs/parameters.md docs/performance.md \
    docs/progress.md docs/tracing.md docs/transports.md docs/troubleshooting.md docs/windows.md \
    docs/survey.svg docs/timeline.svg
EXTRA_DIST += docs/parameters.awk docs/parameters.sh docs/timeline.sh

.PHONY: parameters
parameters: all
	$(AM_V_GEN)$(srcdir)/docs/parameters.sh tools/onward-info $(srcdir)/docs/parameters.md >$@.new
	@mv $@.new $(srcdir)/docs/parameters.md
