# awk -f calls.awk HEADER...: defines each call that <onward/untraced.h> lists, as a jump through a
# table. Here the call's own name means its body. All of them return int.
/^#pragma redefine_extname/ { listed[++count] = $3 }
/^ONWARD_API int / { declaration = "" }
{ declaration = declaration $0 }
declaration ~ /^ONWARD_API int .*;$/ {
    gsub(/ +/, " ", declaration)
    split(declaration, word, /[ (]/)
    parameters[word[3]] = substr(declaration, index(declaration, "("))
    sub(/;$/, "", parameters[word[3]])
    declaration = ""
}

# "(int *a, bool (*b)(void *c))" gives "(a, b)".
function arguments_of(list,    total, each, i, result) {
    gsub(/\)\([^)]*\)/, "", list)
    total = split(substr(list, 2, length(list) - 2), each, ", ")
    for (i = 1; i <= total && list != "(void)"; i++) {
        sub(/.*[ *]/, "", each[i])
        result = result (i > 1 ? ", " : "") each[i]
    }
    return "(" result ")"
}

END {
    print "#include \"runtime/job.h\"\n\n#include <onward.h>\n#include <onward/trace.h>"
    for (i = 1; i <= count; i++) {
        call = listed[i]
        list = parameters[call]
        arguments = arguments_of(list)
        print "\nstatic int (*to_" call ")" list " = " call ";"
        print "ONWARD_API int entry_" call list " __asm__(\"" call "\");"
        print "int entry_" call list "\n{\n    return to_" call arguments ";\n}"
        print "static int traced_" call list "\n{\n    onward_trace_call_begin(\"" call "\");"
        print "    int status = " call arguments ";\n    onward_trace_call_end();\n    return status;\n}"
        switches = switches "    to_" call " = traced_" call ";\n"
    }
    print "\nvoid ow_trace_calls(void)\n{\n" switches "}"
}
