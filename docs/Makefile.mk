dist_doc_DATA += docs/mx.md
