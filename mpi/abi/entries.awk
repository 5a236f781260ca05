# awk -f table.awk -f entries.awk functions.tsv: declares the table that stubs.awk fills.
END {
    print "/* The bindings call the front through this, as their own symbols hide its PMPI_ names. */"
    print "#pragma once"
    print "#include \"mpi/core/shared.h\"\n\nOM_SHARED extern const struct om_entries {"
    for (row = 1; row <= rows; row++) {
        call = row_name[row]
        if (kind[call] !~ /^(function|extension)$/)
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
