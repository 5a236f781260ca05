# awk -v language=c|fortran -f table.awk -f wrappers.awk functions.tsv [extensions.txt]
#
# Writes a function for each row, which converts its arguments, calls the standard ABI's function,
# and converts the results back. A value that needs converting belongs to a group, such as `rank`,
# and the dialect's header has rank_in() and rank_out(). Where the program has `x`, the standard
# call gets `x_`.
BEGIN {
    fortran = language == "fortran"
    groups("rank", "dest source root rank target_rank rank_source rank_dest ranks1 ranks2")
    groups("rank", "sources destinations")
    groups("tag", "tag sendtag recvtag")
    groups("error", "errorcode errorclass error")
    groups("key", "keyval comm_keyval type_keyval win_keyval")
    groups("thread", "required provided")
    groups("amode", "amode")
    groups("assertion", "assert")
    groups("whence", "whence")
    groups("order", "order")
    groups("lock", "lock_type")
    groups("split", "split_type")
    groups("typeclass", "typeclass")
    groups("combiner", "combiner")
    groups("comparison", "result")
    groups("topology", "status")
    groups("distribution", "array_of_distribs")
    groups("darg", "array_of_dargs")
    groups("verbosity", "verbosity")
    groups("bind", "bind")
    groups("scope", "scope")
    groups("pvar_class", "var_class")
    if (fortran) {
        groups("index", "indx array_of_indices")
        groups("length", "buflen pset_len")
    }
    # The calls that are not simply the standard ABI's. The others are in binding.h.
    replace("Address", "om_entries.Get_address")
    replace("Errhandler_create", "om_entries.Comm_create_errhandler")
    replace("Errhandler_get", "om_entries.Comm_get_errhandler")
    replace("Errhandler_set", "om_entries.Comm_set_errhandler")
    replace("Type_hindexed", "om_entries.Type_create_hindexed")
    replace("Type_hvector", "om_entries.Type_create_hvector")
    replace("Type_struct Type_create_struct", "create_struct")
    replace("Type_extent", "type_extent")
    replace("Type_lb", "type_lb")
    replace("Type_ub", "type_ub")
    replace("Grequest_start", "start_generalised")
    replace("Waitany", "wait_any")
    replace("Testany", "test_any")
    replace("Abi_get_version", "abi_version")
    replace("Status_c2f Status_f2c Status_c2f08 Status_f082c Status_f2f08 Status_f082f", "status_copy")
}

FILENAME ~ /extensions\.txt$/ {
    total = split($0, word, " ")
    for (i = 1; i <= total; i++)
        offered[extension[++extensions] = word[i]] = 1
}

function groups(group, names,    list, i) {
    for (i = split(names, list, " "); i; i--)
        group_by_name[list[i]] = group
}

function replace(calls, callee,    list, i) {
    for (i = split(calls, list, " "); i; i--)
        replacement["MPI_" list[i]] = callee
}

function group_of(call, i) {
    if (type[i] == "MPI_File")
        return fortran ? "file" : "file_pointer"
    if (type[i] == "opaque" && name[i] == "stream")
        return "stream"
    if (is_handle(type[i]))
        return type[i] == "MPI_Message" ? "message" : "handle"
    if (type[i] ~ /^MPI_T_(cb_safety|source_order)$/)
        return type[i] ~ /safety/ ? "safety" : "ordering"
    if (type[i] == "MPI_Aint" && fortran && kind[call] == "removed")
        return "narrow"
    if (call == "MPI_File_set_view" && name[i] == "disp")
        return "displacement"
    if (type[i] != "int" || call ~ /^MPI_(Abort|Graph_.*|Dist_graph_create|Comm_rank)$/)
        return ""
    return name[i] in group_by_name ? group_by_name[name[i]] : ""
}

function their_type(group) {
    return group == "file_pointer" ? "void *" : group == "displacement" ? "MPI_Offset " : "int "
}

function value_of(parameter) { return fortran ? "*" parameter : parameter }

# The number of elements in an array.
function length_of(call, array,    comm) {
    if (array ~ /^(send|recv)types$/) {
        comm = "handle_in(" value_of("comm") ")"
        if (call ~ /eighbor/)
            return "count_neighbours(" comm ", " (array == "sendtypes") ")"
        return (array == "sendtypes" ? "buffer_in(sendbuf) == MPI_IN_PLACE ? 0 : " : "") "count_peers(" comm ")"
    }
    if ("num_elements" in has) {
        before("int room = num_elements ? *num_elements : 0")
        return "room"
    }
    if (array == "sources")
        return value_of("indegree" in has ? "indegree" : "maxindegree")
    if (array == "destinations")
        return value_of("outdegree" in has ? "outdegree" : "maxoutdegree")
    return value_of("max_datatypes" in has ? "max_datatypes" : "incount" in has ? "incount" : \
        "ndims" in has ? "ndims" : "n" in has ? "n" : "count")
}

function before(line) { prologue = prologue "    " line ";\n" }
function after(line) { epilogue = epilogue "    " line ";\n" }
function take(declaration) { signature = join(signature, declaration) }

# Each convert_ function takes one parameter and returns the argument for the standard call.
function convert_result(call, i, group,    x, first) {
    x = name[i]
    take(their_type(group) "*" x)
    first = is_handle(type[i]) ? "NULL" : "UNSET"
    if (call ~ /_(free|free_keyval|commit|close|disconnect|finalize)$|^MPI_(Wait|Test|Start|Cancel)$/ ||
        group == "length" || (group == "message" && call ~ /recv/))
        first = x " ? " group "_in(*" x ") : " first
    before(type[i] " " x "_was = " first ", " x "_ = " x "_was")
    after("if (" x "_ != " x "_was)\n        *" x " = " group "_out(" x "_)")
    return fortran ? "&" x "_" : x " ? &" x "_ : NULL"
}

function convert_array(call, i, group,    x, count, plural) {
    x = name[i]
    count = length_of(call, x)
    plural = group == "handle" ? "handles" : group == "narrow" ? "narrows" : "ints"
    take(constant[i] "int *" x)
    if (call ~ /^MPI_(Wait|Test)any$/)
        return x # converted only as far as need be
    group = plural == "ints" ? ", " group : ""
    if (constant[i])
        return plural "_in(&scratch, " x ", " count (group ? group "_in" : "") ")"
    if (type[i] == "MPI_Request") {
        before("void *" x "_ = handles_in(&scratch, " x ", " count ")")
        after("requests_close(" x ", " x "_, " count ")")
    } else {
        before("void *" x "_ = " plural "_open(&scratch, " x ", " count ")")
        after(plural "_close(" x ", " x "_, " count (group ? group "_out" : "") ")")
    }
    return x "_"
}

function convert_status(call, i,    x) {
    x = name[i]
    take("int *" x)
    before(x " = unless_ignored(" x ")")
    if (constant[i])
        return "status_in(" x ", &(MPI_Status){0})"
    if (x == "status") {
        before("MPI_Status status_")
        after("status_close(status, &status_)")
        return "status_open(status, &status_)"
    }
    before("MPI_Status *" x "_ = statuses_open(&scratch, " x ", " length_of(call, x) ")")
    after("statuses_close(" x ", " x "_, " length_of(call, x) ")")
    return x "_"
}

# Fortran passes a string's length after all the other arguments.
function convert_string(call, i,    x, written) {
    x = name[i]
    take(constant[i] "char *" x)
    lengths = lengths ", size_t " x "_length"
    if (shape[i] !~ /^(\*|\[\])$/) {
        before("(void)" x ", (void)" x "_length")
        return "NULL" # only for spawning, which fails
    }
    if (constant[i])
        return "string_in(&scratch, " x ", " x "_length, " (x !~ /^(string|(comm|type|win)_name)$/) ")"
    written = "flag" in has ? " && *flag" : ""
    written = written ("buflen" in has ? " && buflen_was" : "pset_len" in has ? " && pset_len_was" : "")
    before("char " x "_[MPI_MAX_LIBRARY_VERSION_STRING]")
    after("if (code == MPI_SUCCESS" written ")\n        string_out(" x ", " x "_length, " x "_)")
    return x "_"
}

function convert_callback(call, i) {
    take("om_callback *" name[i])
    if (type[i] ~ /User_function/)
        on_success = "om_op_set_caller(op_, call_" (call ~ /_c$/ ? "large_" : "") "op)"
    if (type[i] ~ /errhandler_function/)
        on_success = "om_errhandler_set_caller(errhandler_, call_errhandler)"
    if (call ~ /create_keyval|Keyval_create/)
        on_success = "om_key_set_callers(" name[3] "_, " form_of(call) ", call_copy, call_delete)"
    return (call == "MPI_Grequest_start" ? "" : "(" type[i] " *)") name[i]
}

function form_of(call) { return !fortran ? "OM_POINTER" : call ~ /^MPI_(Attr|Keyval)_/ ? "OM_INT" : "OM_AINT" }

function convert(call, i, f08,    x, group) {
    x = name[i]
    group = group_of(call, i)
    if (fortran && !fortran_has(call, i))
        return shape[i] == "" ? "0" : "NULL"
    if (fortran && type[i] == "char")
        return convert_string(call, i)
    if (type[i] ~ /_function(_c)?$/)
        return convert_callback(call, i)
    if (x ~ /^(c|f|f08)_status$/) {
        take("int *" x)
        return "unless_ignored(" x ")"
    }
    if (type[i] == "MPI_Status")
        return convert_status(call, i)
    if (group && shape[i] != "")
        return shape[i] == "*" ? convert_result(call, i, group) : convert_array(call, i, group)
    if (group) {
        take(their_type(group) value_of(x))
        return group "_in(" value_of(x) ")"
    }
    take(fortran && shape[i] == "" ? type[i] " *" x : text[i])
    if (x == "buffer_addr" && fortran && !f08) {
        before("(void)buffer_addr") # only mpi_f08 has a pointer to set
        return "&(void *){NULL}"
    }
    if (x == "buffer_addr")
        on_success = "*(void **)buffer_addr = buffer_out(*(void **)buffer_addr)"
    if (x == "array_of_integers")
        on_success = "contents_out(handle_in(" value_of("datatype") "), array_of_integers)"
    if (fortran && x ~ /weights$/)
        return "weights_in(" x ")"
    if (fortran && (x == "extra_state" && call ~ /eyval/ || x == "attribute_val" && !("flag" in has)))
        return "integer_in(" x ", " form_of(call) ")"
    if (is_buffer(i) || fortran && x == "location")
        return "buffer_in(" x ")"
    return shape[i] == "" ? value_of(x) : x
}

function callee_of(call, arguments,    owner) {
    if (call in replacement)
        return replacement[call] "(" arguments ")"
    if (!("attribute_val" in has))
        return "om_entries." short(call) "(" arguments ")"
    owner = call ~ /^MPI_Type/ ? "OM_TYPE" : call ~ /^MPI_Win/ ? "OM_WIN" : "OM_COMM"
    return ("flag" in has ? "get" : "set") "_attribute(\"" call "\", " owner ", " form_of(call) ", " arguments ")"
}

# Defines `symbol`, with a "p" in front for profilers, as `bound_symbol` in C.
function wrapper(call, symbol, f08,    count, i, arguments, body, result) {
    signature = lengths = prologue = epilogue = on_success = ""
    count = parse(call)
    for (i = 1; i <= count; i++)
        arguments = join(arguments, convert(call, i, f08))
    result = returns[call]
    if (!has_ierror(call)) {
        body = "    return " callee_of(call, arguments) ";\n"
    } else {
        body = prologue "    int code = " callee_of(call, arguments) ";\n"
        if (on_success)
            body = body "    if (code == MPI_SUCCESS)\n        " on_success ";\n"
        body = body epilogue
        if (body ~ /&scratch/)
            body = "    struct scratch scratch;\n    scratch_init(&scratch);\n" body "    scratch_fini(&scratch);\n"
        if (fortran) {
            take("int *ierror" lengths)
            result = "void"
        }
        body = body (fortran ? "    if (ierror)\n        *ierror =" : "    return") " error_out(code);\n"
    }
    # The front tells tracers of a call, unless it is not simply the one that the program made.
    if (is_traced(call) && (call in replacement || "attribute_val" in has || body ~ /count_(peers|neighbours)|contents_out/))
        body = "    OM_TRACE_CALL(\"" call "\");\n" body
    define(symbol, (is_hot(call) ? "" : "__attribute__((cold)) ") result, signature, body)
}

function define(symbol, result, list, body) {
    list = list == "" ? "void" : list
    print "\nstatic " result " bound_" symbol "(" list ")\n{\n" body "}"
    export(symbol, symbol)
}

function export(symbol, target) {
    print "EXPORT(bound_" target ", " symbol ", " (fortran ? "p" : "P") symbol ");"
}

function fortran_wrappers(call,    symbol) {
    symbol = tolower(call) "_"
    if (call !~ /_c$/)
        wrapper(call, symbol, 0)
    if (parameters[call] ~ /baseptr/ && call !~ /_c$/)
        export(symbol "cptr_", symbol)
    if (!in_f08(call))
        return
    print "#ifdef WITH_F08"
    if (call ~ /_c$/ || parameters[call] ~ /buffer_addr/)
        wrapper(call, symbol "f08_", 1)
    else if (!keeps_buffer(call))
        export(symbol "f08_", symbol)
    print "#endif"
}

# In MPICH's ABI a handle is an int already, except for a file.
function conversion(call) {
    if (call !~ /^MPI_File/)
        define(call, "int", "int handle", "    return handle;\n")
    else if (call ~ /c2f|toint/)
        define(call, "int", "void *file", "    return file_out(file_pointer_in(file));\n")
    else
        define(call, "void *", "int file", "    return file_pointer_out(file_in(file));\n")
}

END {
    for (row = 1; row <= rows; row++) {
        call = row_name[row]
        if (fortran && in_fortran(call))
            fortran_wrappers(call)
        else if (fortran || kind[call] == "callback")
            continue
        else if (call ~ /_(toint|fromint|c2f|f2c)$/ && call !~ /Status/)
            conversion(call)
        else if (kind[call] != "extension" || call in offered)
            wrapper(call, call, 0)
    }
    # Programs that are bound at load time need every name, even one that they never call.
    # MPIX_Query_cuda_support and its kin answer no.
    for (i = 1; i <= extensions; i++)
        if (!(extension[i] in kind))
            define(extension[i], "int", "", "    return " (extension[i] ~ /^MPIX_Query_/ ? "0" : \
                "error_out(om_unsupported(OM_COMM, MPI_COMM_NULL, \"" extension[i] "\"))") ";\n")
}
