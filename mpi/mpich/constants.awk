# awk -f constants.awk ../abi/constants.tsv constants.tsv: converts each group of MPICH's constants
# to the standard ABI's and back. A value that is no constant stays as it is.
# A set of flags uses the same bits in both ABIs, in another order.
function convert(name, body) {
    print "\nstatic inline int " name "(int value)\n{"
    if (name ~ /^(amode|assertion)_/)
        print "    return (value & ~" (name ~ /^amode/ ? "0x1ff" : "0x7c00") ")" body ";\n}"
    else
        print "    switch (value) {\n" body "    default: return value;\n    }\n}"
}

BEGIN { FS = "\t" }
FILENAME ~ /abi\/constants/ { standard[$1] = $3; next }
FNR == 1 { next }
$2 == "handle" {
    to_standard = to_standard (to_standard ? "," : "") " [HANDLE_SLOT(" $3 ")] = " standard[$1]
    to_mpich = to_mpich (to_mpich ? "," : "") " [" standard[$1] "] = (int)" $3
    next
}
!($2 in inward) { group[++groups] = $2 }
$2 ~ /^(amode|assertion)$/ {
    inward[$2] = inward[$2] "\n        | (value & " $3 " ? " $1 " : 0)"
    outward[$2] = outward[$2] "\n        | (value & " $1 " ? " $3 " : 0)"
    next
}
{
    # In Fortran, a predefined key is one more than in C.
    inward[$2] = inward[$2] "    case " $3 ($2 == "key" ? ": case " $3 " + 1" : "") ": return " $1 ";\n"
    outward[$2] = outward[$2] "    case " $1 ": return " $3 ";\n"
}

END {
    print "#define STANDARD_HANDLES" to_standard
    print "#define MPICH_HANDLES" to_mpich
    for (i = 1; i <= groups; i++) {
        convert(group[i] "_in", inward[group[i]])
        convert(group[i] "_out", outward[group[i]])
    }
}
