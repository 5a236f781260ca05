# awk -f table.awk -f exports.awk functions.tsv: defines MPI_x and PMPI_x as a jump through the
# table of entries. That leads to the function's body, which PMPI_x means here, until
# om_trace_calls() puts a wrapper in its place. hot.awk defines the hot calls.

# The table's types lack those of the extensions.
function as_entry(call, function_name) {
    return (kind[call] == "extension" ? "(__typeof__(om_entries." short(call) "))(om_callback *)" : "") function_name
}

END {
    print "#include \"mpi/core/front.h\"\n#include \"mpi/entries.h\"\n\n#include <mpi-ext.h>"
    for (row = 1; row <= rows; row++)
        if (has_entry(call = row_name[row]))
            bodies = bodies "    " as_entry(call, "P" call) ",\n"
    print "\nstatic struct om_entries entries = {\n" bodies "};"
    print "extern struct om_entries om_entries __attribute__((alias(\"entries\")));"
    for (row = 1; row <= rows; row++) {
        if (!has_entry(call = row_name[row]))
            continue
        arguments = "(" argument_list(call) ")"
        if (!is_hot(call))
            export_entry(call, "entries." short(call) arguments)
        if (!is_traced(call))
            continue
        print "\nstatic " returns[call] " traced_" call "(" parameters[call] ")\n{\n    OM_TRACE_CALL(\"" call "\");"
        print "    return P" call arguments ";\n}"
        switches = switches "    entries." short(call) " = " as_entry(call, "traced_" call) ";\n"
    }
    print "\nvoid om_trace_calls(void)\n{\n    om_front_traces = true;\n" switches "}"
}
