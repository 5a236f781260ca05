# awk -f table.awk -f entries.awk functions.tsv: declares the table that exports.awk fills.
END {
    print "/* Every call of the front goes through this, a binding's too. */"
    print "#pragma once"
    print "#include \"mpi/core/shared.h\"\n\nOM_SHARED extern struct om_entries {"
    for (row = 1; row <= rows; row++) {
        call = row_name[row]
        if (!has_entry(call))
            continue
        count = parse(call)
        list = ""
        for (i = 1; i <= count; i++)
            list = join(list, text[i])
        if (call == "MPI_Pcontrol" || count == 0)
            list = parameters[call]
        print "    " returns[call] " (*" short(call) ")(" list ");"
    }
    print "} om_entries;"
}
