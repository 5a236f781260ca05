# bench/compare builds these itself, once for each library.
EXTRA_DIST += bench/bare.c bench/cases.c bench/compare bench/plot
