# Reads functions.tsv, for the generators that come after it on awk's command line.
# Row i, from 1 to `rows`, is row_name[i], which indexes kind[], returns[] and parameters[].
BEGIN { FS = "\t" }
FILENAME ~ /functions\.tsv$/ {
    if (FNR > 1) {
        row_name[++rows] = $1
        kind[$1] = $2
        returns[$1] = $3
        parameters[$1] = $4
    }
    next
}

# Returns the number of parameters. For `const int *x`, sets type[i] to "int", name[i] to "x",
# shape[i] to "*" (or "", "[]" and so on), constant[i] to "const ", text[i] to the whole, and
# has["x"] to i. The types of extensions, which mpi.h lacks, become `void *`.
function parse(call,    count, i, rest) {
    split("", has)
    count = parameters[call] == "void" ? 0 : split(parameters[call], text, ", ")
    count -= text[count] == "..."
    for (i = 1; i <= count; i++) {
        rest = text[i]
        constant[i] = sub(/^const /, "", rest) ? "const " : ""
        type[i] = name[i] = shape[i] = rest
        sub(/ [^ ]*$/, "", type[i])
        sub(/^.*[ *]/, "", name[i])
        sub(/\[.*/, "", name[i])
        sub(/^.* /, "", shape[i])
        sub(name[i], "", shape[i])
        has[name[i]] = i
        if (type[i] ~ /^MPIX_|onward_/) {
            text[i] = "void *" name[i]
            type[i] = "opaque"
        }
    }
    return count
}

function join(list, item) { return list == "" ? item : item == "" ? list : list ", " item }

# MPI_Send gives Send, and MPIX_Async_start gives X_Async_start.
function short(call) { return substr(call, call ~ /^MPI_/ ? 5 : 4) }

function has_entry(call) { return kind[call] ~ /^(function|extension)$/ }

function argument_list(call,    i, list) {
    for (i = parse(call); i; i--)
        list = join(name[i], list)
    return list
}

# Defines the symbol PMPI_x, and MPI_x as its weak alias, to return `result`.
function export_entry(call, result,    head) {
    head = returns[call] " entry_" call "(" parameters[call] ")"
    print "\nOM_SHARED " head " __asm__(\"P" call "\");\n" head "\n{\n    return " result ";\n}"
    print "extern __typeof__(" call ") " call " __attribute__((weak, alias(\"P" call "\")));"
}

# Reading the clock and converting a handle are no communication, and may be macros elsewhere.
function is_traced(call) { return call !~ /^MPI_Wti|_(toint|fromint|f2c|c2f|f2f08|f082f|c2f08|f082c)$/ }

function is_handle(c_type) {
    return c_type ~ /^MPI_(Comm|Datatype|Errhandler|File|Group|Info|Message|Op|Request|Session|Win)$/
}

function in_fortran(call) {
    return kind[call] ~ /^(function|removed)$/ &&
        call !~ /^MPI_T_|_(toint|fromint|f2c|c2f|c2f08|f082c)$/
}

function in_f08(call) { return in_fortran(call) && kind[call] != "removed" && call !~ /^MPI_(Attr|Keyval)_/ }

# Whether Fortran has this parameter of the call that was parsed last.
function fortran_has(call, i) { return name[i] !~ /^arg[cv]$/ || call == "MPI_Comm_spawn" }

function has_ierror(call) { return returns[call] == "int" && call !~ /_(Pcontrol|is_complete)$/ }

function is_buffer(i) {
    return type[i] == "void" && name[i] ~ /buf$|^(buffer|base|(origin|result|compare)_addr)$/
}

# Whether a call of mpi_f08 may still use a buffer after it returns.
function keeps_buffer(call) {
    return in_f08(call) && parameters[call] ~ /void \*([a-z]*buf|buffer|base|origin_addr)(,|$)/ &&
        (parameters[call] ~ /MPI_Request|MPI_Win/ || call ~ /_(begin|end|attach|attach_buffer)(_c)?$/)
}

# The wrappers and exports of these calls are inline. The others are cold, and compile faster.
function is_hot(call) {
    return call ~ /^MPI_(I?[sS]s?end|I?[rR]ecv|Sendrecv|Iprobe|(Wait|Test|Start)(all|any|some)?|Put|Get)$/ ||
        call ~ /^MPI_(Barrier|Bcast|Reduce|Allreduce|Allgather|Alltoall|Accumulate|Fetch_and_op)$/ ||
        call ~ /^MPI_(Compare_and_swap|Win_flush|Pready|Parrived|Comm_rank|Comm_size)$/
}
