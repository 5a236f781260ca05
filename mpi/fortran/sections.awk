# awk -f table.awk -f sections.awk functions.tsv: the procedures of mpi_f08 that are given their
# buffers as descriptors. Each passes plain addresses on to the ordinary wrapper. See section.h.

# Whether the two parameters after a buffer say all about it, so that a datatype can replace them.
function is_described(call, i) {
    return name[i + 1] ~ /count$/ && type[i + 2] == "MPI_Datatype" &&
        call !~ /[gG]ather|[sS]catter|[aA]lltoall|[rR]educe|[sS]can/
}

function wrapper(call,    count, i, x, symbol, target, signature, plain, described, tests, steps, types, object) {
    count = parse(call)
    symbol = tolower(call) "_f08ts_"
    target = "bound_" tolower(call) (call ~ /_c$/ ? "_f08_" : "_")
    object = "OM_COMM, MPI_COMM_NULL"
    for (i = 1; i <= count; i++) {
        x = name[i]
        signature = join(signature, (is_buffer(i) ? "CFI_cdesc_t *" : "void *") x)
        plain = join(plain, is_buffer(i) ? x "->base_addr" : x)
        if (type[i] ~ /^MPI_(Comm|Win|File|Session)$/ && shape[i] == "")
            object = "OM_" toupper(substr(type[i], 5)) ", handle_in(*(int *)" x ")"
        if (i > 2 && is_buffer(i - 2) && is_described(call, i - 2))
            described = join(described, "&types[" (types - 1) "]")
        else if (i > 1 && is_buffer(i - 1) && is_described(call, i - 1))
            described = join(described, "&(" type[i] "){1}")
        else
            described = join(described, is_buffer(i) ? x "->base_addr" : x)
        if (!is_buffer(i) || call ~ /_end$/) # the _begin call has described that buffer
            continue
        tests = tests " && is_contiguous(" x ")"
        if (is_described(call, i))
            steps = steps " &&\n        describe(" x ", *(" type[i + 1] " *)" name[i + 1] ", *(int *)" \
                name[i + 2] ", &types[" types++ "], &problem)"
    }
    print "\nstatic " (is_hot(call) ? "" : "__attribute__((cold)) ") "void bound_" symbol "(" signature ", int *ierror)\n{"
    print "    if (OM_LIKELY(true" tests ")) {\n        " target "(" plain ", ierror);\n        return;\n    }"
    print "    OM_TRACE_CALL(\"" call "\");"
    if (types) {
        print "    int types[2] = {0};\n    const char *problem = NULL;"
        print "    if (true" steps ")\n        " target "(" described ", ierror);"
        print "    else\n        refuse(" object ", \"" call "\", problem, ierror);"
        print "    release(types[0]);\n    release(types[1]);"
    } else {
        print "    refuse(" object ", \"" call "\", \"this call takes only contiguous ones\", ierror);"
    }
    print "}\nEXPORT(bound_" symbol ", " symbol ", p" symbol ");"
}

END {
    for (row = 1; row <= rows; row++)
        if (keeps_buffer(row_name[row]))
            wrapper(row_name[row])
}
