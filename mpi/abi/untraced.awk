# awk -f table.awk -f untraced.awk functions.tsv: every source of the front begins with this.
END {
    print "#include <onward/untraced.h>"
    for (row = 1; row <= rows; row++)
        if (has_entry(call = row_name[row]))
            print "#pragma redefine_extname P" call " P" call "_untraced"
}
