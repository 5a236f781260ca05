# awk -f stubs.awk SOURCE... functions.tsv: defines each function that the sources do not.
BEGIN {
    FS = "\t"
    print "#include \"mpi/core/error.h\""
    print "#pragma GCC diagnostic ignored \"-Wunused-parameter\""
}
FILENAME ~ /\.c$/ {
    if (/^[A-Za-z_]+ PMPI_/) { split($0, word, /[ (]/); written[word[2]] = 1 }
    next
}
$2 == "function" && !(("P" $1) in written) {
    comm = match($4, /MPI_Comm [a-z_0-9]+/) ? substr($4, RSTART + 9, RLENGTH - 9) : "MPI_COMM_NULL"
    print "\n" $3 " P" $1 "(" $4 ")\n{"
    print "    return " ($3 == "int" ? "" : "(" $3 ")(intptr_t)") "om_unsupported(" comm ", __func__);\n}"
}
