# awk -v address_size=8 -f table.awk -f modules.awk functions.tsv constants.tsv TEMPLATE: fills in
# the @sections@ of mpif.h.in or modules.f90.in.
function add(section, line) { filled[section] = filled[section] line "\n" }

# The lines of mpif.h suit both fixed and free form.
function integer(symbol, value, size) {
    add("@integers@", "      integer" size " " symbol "\n      parameter (" symbol " = " value ")")
    add("@shared integers@", "  use mpi, only: " symbol)
}

function constant_row() {
    if ($1 ~ /^MPI_(T|F)_/)
        return
    if (is_handle($2)) {
        add("@handles@", "      integer " $1 "\n      parameter (" $1 " = " $3 ")")
        add("@typed handles@", "  type(" $2 "), parameter :: " $1 " = " $2 "(" $3 ")")
        if (!($2 in defined))
            handle_type(defined[$2] = $2)
    } else if ($2 == "MPI_Offset") {
        integer($1, $3, "(MPI_OFFSET_KIND)")
    } else if ($2 == "int") {
        integer($1, $3 - ($1 ~ /^MPI_MAX_/)) # a Fortran string has no end mark
    }
}

function handle_type(handle) {
    add("@handle types@", "  type, bind(C) :: " handle "\n    integer(c_int) :: MPI_VAL\n  end type")
    comparison(handle, "==", "onward_same_" substr(handle, 5))
    comparison(handle, "/=", "onward_other_" substr(handle, 5))
}

function comparison(handle, operator, procedure) {
    add("@handle types@", "  interface operator(" operator ")\n    module procedure " procedure)
    add("@handle types@", "  end interface\n  private :: " procedure)
    add("@comparisons@", "  elemental logical function " procedure "(a, b)")
    add("@comparisons@", "    type(" handle "), intent(in) :: a, b")
    add("@comparisons@", "    " procedure " = a%MPI_VAL " operator " b%MPI_VAL\n  end function")
}

function fortran_type(call, i, f08,    x) {
    x = name[i]
    if (type[i] ~ /_function(_c)?$/)
        return f08 ? "procedure(" type[i] ")" : "external"
    if (type[i] == "char")
        return "character(len=*)"
    if (type[i] == "MPI_F08_status" || f08 && (is_handle(type[i]) || type[i] == "MPI_Status"))
        return "type(" (type[i] == "MPI_F08_status" ? "MPI_Status" : type[i]) ")"
    if (x ~ /^(flag|commute|reorder|high|periods|remain_dims|weighted|is_set|complete|logical_(true|false))$/)
        return "logical"
    if (x ~ /^(extra_state|attribute_val)/)
        return call ~ /^MPI_(Attr|Keyval)_/ ? "integer" : "integer(MPI_ADDRESS_KIND)"
    if (type[i] == "void" && kind[call] == "callback")
        return "type(c_ptr), value"
    if (type[i] == "void")
        return f08 && x ~ /^(baseptr|buffer_addr)$/ ? "type(c_ptr)" : "type(*)"
    if (type[i] == "MPI_Aint")
        return kind[call] == "removed" ? "integer" : "integer(MPI_ADDRESS_KIND)"
    return type[i] ~ /^MPI_(Count|Offset)$/ ? "integer(" toupper(type[i]) "_KIND)" : "integer"
}

function dimensions(i, f08) {
    if (name[i] == "f_status" || type[i] == "MPI_Status" && !f08)
        return name[i] == "array_of_statuses" ? "(MPI_STATUS_SIZE, *)" : "(MPI_STATUS_SIZE)"
    if (name[i] == "array_of_argv")
        return "(count, *)"
    if (shape[i] == "[][3]")
        return "(3, *)"
    return name[i] == "array_of_statuses" || shape[i] ~ (type[i] == "char" ? "\\*\\[" : "\\[") ? "(*)" : ""
}

# A buffer has any type and rank, which each compiler has its own way to say. It is a target with no
# intent, so that the compiler expects later calls, such as MPI_Wait, to read and write it.
function declare(call, i, f08, x,    declared, input) {
    declared = fortran_type(call, i, f08)
    if (f08 && is_buffer(i) && keeps_buffer(call))
        return "      type(*), target :: " x "(..)\n"
    if (declared == "type(*)")
        return "!GCC$ ATTRIBUTES NO_ARG_CHECK :: " x "\n!DEC$ ATTRIBUTES NO_ARG_CHECK :: " x \
            "\n!DIR$ IGNORE_TKR " x "\n      type(*), target :: " x "(*)\n"
    if (call == "MPI_Grequest_start" && x == "extra_state")
        return "      " declared ", target :: " x "\n"
    input = (constant[i] || shape[i] == "") && kind[call] != "callback" && type[i] !~ /_function/
    return "      " declared (input ? ", intent(in)" : "") " :: " x dimensions(i, f08) "\n"
}

function interface(call, procedure, f08,    count, i, x, names, body, what, binding) {
    if (f08 && keeps_buffer(call)) {
        procedure = procedure "ts"
        binding = " &\n        bind(C, name='" tolower(procedure) "_')"
    }
    count = parse(call)
    for (i = 1; i <= count; i++) {
        if (!fortran_has(call, i))
            continue
        x = name[i] == "indx" ? "index" : name[i]
        names = names (names == "" ? "" : ", &\n        ") x
        body = body declare(call, i, f08, x)
    }
    if (has_ierror(call)) {
        names = join(names, "ierror")
        body = body "      integer" (kind[call] == "callback" ? "" : (f08 ? ", optional" : "") ", intent(out)")
        body = body " :: ierror\n"
    }
    what = returns[call] ~ /^(int|void)$/ ? "subroutine" : "function"
    if (what == "function")
        body = body "      " (returns[call] == "double" ? "double precision" : "integer(MPI_ADDRESS_KIND)") \
            " :: " procedure "\n"
    return "    " what " " procedure "(" names ")" binding "\n      import\n" body "    end " what
}

# Whether Fortran can tell a call's large-count form from the call by the kinds of its arguments.
function overloads(call,    plain, large) {
    if (!((call "_c") in kind) || call ~ /^MPI_(Op_create|Register_datarep)$/)
        return 0
    plain = parameters[call]
    large = parameters[call "_c"]
    gsub(/MPI_Aint/, "MPI_Count", plain)
    gsub(/MPI_Aint/, "MPI_Count", large)
    return plain != large
}

function interfaces(call, prefix) {
    if (call !~ /_c$/ && returns[call] == "int") # mpif.h has declared the functions
        add("@interfaces@", interface(call, prefix call, 0))
    if (!in_f08(call) || call ~ /_c$/ && call !~ /^MPI_(Op_create|Register_datarep)_c$/)
        return
    add("@f08 interfaces@", "  interface " prefix call "\n" interface(call, prefix call "_f08", 1))
    if (overloads(call))
        add("@f08 interfaces@", interface(call "_c", prefix call "_c_f08", 1))
    add("@f08 interfaces@", "  end interface")
}

function all_interfaces(    row, call) {
    for (row = 1; row <= rows; row++) {
        call = row_name[row]
        if (kind[call] == "callback" && call !~ /^MPI_(T_|Copy|Delete)/ && call !~ /^MPIX/)
            add("@callbacks@", interface(call, call, 1))
        if (in_fortran(call)) {
            interfaces(call, "")
            interfaces(call, "P")
        }
    }
}

BEGIN {
    integer("MPI_ADDRESS_KIND", address_size)
    integer("MPI_COUNT_KIND", 8)
    integer("MPI_OFFSET_KIND", 8)
    integer("MPI_INTEGER_KIND", 4)
    integer("MPI_STATUS_SIZE", 8)
    integer("MPI_SOURCE", 1)
    integer("MPI_TAG", 2)
    integer("MPI_ERROR", 3)
}
FILENAME ~ /\.tsv$/ { constant_row(); next }
FNR == 1 && FILENAME ~ /f90/ { all_interfaces() }
{ printf "%s", ($0 in filled) ? filled[$0] : $0 "\n" }
