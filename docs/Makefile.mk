dist_doc_DATA += docs/clusters.md docs/transports.md
dist_doc_DATA += docs/mx.md
