dist_doc_DATA += README.md docs/architecture.md docs/progress.md
dist_doc_DATA += docs/clusters.md docs/transports.md
dist_doc_DATA += docs/mx.md
dist_doc_DATA += docs/launcher.md docs/troubleshooting.md
dist_doc_DATA += docs/components.md
dist_doc_DATA += docs/parameters.md
EXTRA_DIST += docs/parameters.awk docs/parameters.sh

.PHONY: parameters
parameters: all
	$(AM_V_GEN)$(srcdir)/docs/parameters.sh tools/onward-info $(srcdir)/docs/parameters.md >$@.new
	@mv $@.new $(srcdir)/docs/parameters.md
dist_doc_DATA += docs/mpi.md
