# awk -f table.awk -f calls.awk functions.tsv NAME.calls: gives each body its signatures.
function expand(call,    full, i, known, result, rest, word, part) {
    full = (call ~ /^MPIX_/ ? "" : "MPI_") call
    if (!(full in parameters)) {
        print FILENAME ":" FNR ": " full " is not in functions.tsv" >"/dev/stderr"
        exit 1
    }
    for (i = parse(full); i; i--)
        known[i] = known[name[i]] = name[i]
    for (rest = body; match(rest, /\$[A-Za-z_0-9]+(\|[A-Za-z_0-9]+)?/); ) {
        word = substr(rest, RSTART + 1, RLENGTH - 1)
        result = result substr(rest, 1, RSTART - 1)
        rest = substr(rest, RSTART + RLENGTH)
        split(word "|NULL", part, "|")
        result = result (part[1] in known ? known[part[1]] : part[2])
    }
    print "#line " start " \"" FILENAME "\""
    printf "%s P%s(%s)\n%s", returns[full], full, parameters[full], result rest
}

FNR == 1 {
    print "#pragma GCC diagnostic ignored \"-Wunused-parameter\""
    print "#line 1 \"" FILENAME "\""
}
/^@ / { names = names substr($0, 2); start = FNR; next }
names == "" { print; next }
{ body = body $0 "\n" }
/^}/ {
    total = split(names, wanted, " ")
    for (each = 1; each <= total; each++)
        expand(wanted[each])
    names = body = ""
}
