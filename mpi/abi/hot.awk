# awk -f table.awk -f hot.awk functions.tsv SOURCE: writes the header that SOURCE begins with. It
# exports the source's hot calls, for which a jump through the table would cost a cycle too many:
# each has a copy of its body behind one test.
BEGIN { print "#include \"mpi/untraced.h\"\n\n#include \"mpi/core/front.h\"\n#include \"mpi/entries.h\"" }

/^int PMPI_/ {
    split($0, word, /[ (]/)
    if (!is_hot(call = substr(word[2], 2)))
        next
    print "\ninline __attribute__((always_inline)) int P" call "(" parameters[call] ");"
    list = "(" argument_list(call) ")"
    export_entry(call, "OM_LIKELY(!om_front_traces) ? P" call list " : om_entries." short(call) list)
}
