# awk -f calls.awk functions.tsv NAME.calls: gives each body its signatures. See README.md.
function expand(name,    full, list, count, i, has, text, rest, word, part) {
    full = (name ~ /^MPIX_/ ? "" : "MPI_") name
    if (!(full in parameters)) {
        print FILENAME ":" FNR ": " full " is not in functions.tsv" >"/dev/stderr"
        exit 1
    }
    count = split(parameters[full], list, ", ")
    for (i = 1; i <= count; i++) {
        sub(/\[.*/, "", list[i])
        sub(/.*[ *]/, "", list[i])
        has[i] = has[list[i]] = list[i]
    }
    for (rest = body; match(rest, /\$[A-Za-z_0-9]+(\|[A-Za-z_0-9]+)?/); ) {
        word = substr(rest, RSTART + 1, RLENGTH - 1)
        text = text substr(rest, 1, RSTART - 1)
        rest = substr(rest, RSTART + RLENGTH)
        split(word "|NULL", part, "|")
        text = text (part[1] in has ? has[part[1]] : part[2])
    }
    print "#line " start " \"" FILENAME "\""
    printf "%s P%s(%s)\n%s", returns[full], full, parameters[full], text rest
}

FILENAME ~ /\.tsv$/ { split($0, field, "\t"); returns[$1] = field[3]; parameters[$1] = field[4]; next }
FNR == 1 {
    print "#pragma GCC diagnostic ignored \"-Wunused-parameter\""
    print "#line 1 \"" FILENAME "\""
}
/^@ / { names = names substr($0, 2); start = FNR; next }
names == "" { print; next }
{ body = body $0 "\n" }
/^}/ {
    total = split(names, wanted)
    for (each = 1; each <= total; each++)
        expand(wanted[each])
    names = body = ""
}
