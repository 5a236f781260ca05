#!/usr/bin/env bash
# Runs the compiler with the options that an MPI program needs.
name='@name@'
include='@include@'
library='@library@'
read -ra compiler <<<"${ONWARD_@language@:-${OMPI_@language@:-${MPICH_@language@:-@compiler@}}}"
# A library that was built with a sanitizer works only in a program that has it too.
read -ra sanitize <<<'@sanitize@'
read -ra options <<<'@options@'
read -ra libraries <<<'@libraries@'
compile=("-I$include" "${options[@]}" "${sanitize[@]}")
link=("-L$library" "-Wl,-rpath,$library" "${libraries[@]}")

usage() {
    cat <<END
usage: $name [COMPILER OPTION | FILE]...

Compiles and links an MPI program for Onward, with ${compiler[*]}.
Set ONWARD_@language@ to use another compiler.

  -show, -showme     print the command and do not run it
  -showme:compile    print the options for compiling
  -showme:link       print the options for linking
  -showme:incdirs    print the folder of mpi.h
  -showme:libdirs    print the folder of libmpi_abi.so
  -showme:version    print Onward's version
  -showme:help       print this
END
}

# Prints words so that a shell reads them back unchanged.
show() {
    local word words=()
    for word; do
        [[ $word =~ ^[-+=/.,:@%_[:alnum:]]+$ ]] || word=${word@Q}
        words+=("$word")
    done
    echo "${words[*]}"
}

# Learns from the compiler's arguments whether it has anything to compile, and anything to link.
study() {
    local words language=
    while (($#)); do
        case $1 in
        -c | -S | -E | -M | -MM | -r | -fsyntax-only) stops_early=true ;;
        -x) language=${2:-} && shift ;;
        -x*) language=${1#-x} ;;
        -o | -[ABDIJLTUuz] | -M[FQT] | -include | -imacros | -isystem | -iquote | -idirafter | \
            -isysroot | --sysroot | --param | -target | -Xassembler | -Xpreprocessor | -Xclang)
            shift
            ;;
        -l* | -Wl,* | -Xlinker) has_input=true has_objects=true ;;
        @*)
            [[ -f ${1#@} ]] || has_input=true has_objects=true
            [[ ! -f ${1#@} ]] || { read -rd '' -a words <"${1#@}"; study "${words[@]//[\"\']/}"; }
            ;;
        -?*) ;;
        *.h | *.hh | *.hpp | *.hxx) has_input=true ;;
        *) has_input=true && [[ $language != *-header ]] && has_objects=true ;;
        esac
        shift
    done
}

run=exec has_input=false has_objects=false stops_early=false arguments=()
for argument; do
    case ${argument/#--showme/-showme} in
    -show | -showme | -link[-_]info) run=show has_input=true has_objects=true ;;
    -compile[-_]info) run=show has_input=true ;;
    -showme:compile) show "${compile[@]}" && exit ;;
    -showme:link) show "${sanitize[@]}" "${link[@]}" && exit ;;
    -showme:incdirs) show "$include" && exit ;;
    -showme:libdirs) show "$library" && exit ;;
    -showme:version) echo "$name (Onward) @version@" && exit ;;
    -showme:help) usage && exit ;;
    -showme:*) echo "$name: there is no $argument; see $name -showme:help" >&2 && exit 2 ;;
    *) arguments+=("$argument") ;;
    esac
done
study "${arguments[@]}"
# With nothing to link, as in `-v`, a library would make the compiler look for main().
$has_objects && ! $stops_early || link=()
$has_input || compile=()
"$run" "${compiler[@]}" "${compile[@]}" "${arguments[@]}" "${link[@]}"
