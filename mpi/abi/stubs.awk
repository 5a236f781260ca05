# awk -f table.awk -f stubs.awk functions.tsv SOURCE...: defines each function that the sources do
# not.
/^[A-Za-z_]+ \**PMPIX?_/ { split($0, word, /[ (*]+/); written[word[2]] = 1 }

function stub(call,    count, i, object) {
    count = parse(call)
    object = "OM_COMM, MPI_COMM_NULL"
    for (i = count; i >= 1; i--)
        if (shape[i] == "" && type[i] ~ /^MPI_(Comm|Win|File|Session)$/)
            object = "OM_" toupper(substr(type[i], 5)) ", " name[i]
    print "\n" returns[call] " P" call "(" parameters[call] ")\n{"
    print "    return om_unsupported(" object ", __func__);\n}"
}

END {
    print "#include \"mpi/core/shared.h\""
    print "#pragma GCC diagnostic ignored \"-Wunused-parameter\""
    for (row = 1; row <= rows; row++)
        if (kind[row_name[row]] == "function" && !(("P" row_name[row]) in written))
            stub(row_name[row])
}
