#!/usr/bin/env bash
# Runs the compiler with the options that an MPI program needs.
name='@name@'
include='@include@'
library='@library@'
read -ra compiler <<<"${ONWARD_@language@:-@compiler@}"
# A library that was built with a sanitizer works only in a program that has it too.
read -ra sanitize <<<'@sanitize@'
compile=("-I$include" "${sanitize[@]}")
link=("-L$library" "-Wl,-rpath,$library" -lmpi_abi)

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
  --help, --version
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

run=exec links=true has_input=false arguments=()
for argument; do
    case ${argument/#--showme/-showme} in
    --help) usage && exit ;;
    --version) echo "$name (Onward) @version@" ;;
    -show | -showme) run=show has_input=true && continue ;;
    -showme:compile) show "${compile[@]}" && exit ;;
    -showme:link) show "${sanitize[@]}" "${link[@]}" && exit ;;
    -showme:incdirs) show "$include" && exit ;;
    -showme:libdirs) show "$library" && exit ;;
    -showme:*) echo "$name: there is no $argument; see $name --help" >&2 && exit 2 ;;
    -c | -S | -E | -M | -MM | -fsyntax-only) links=false ;;
    - | -l* | [!-]*) has_input=true ;;
    esac
    arguments+=("$argument")
done
(($#)) || { usage >&2 && exit 2; }
# With nothing to link, as in `-v`, a library would make the compiler look for main().
$links && $has_input || link=()
"$run" "${compiler[@]}" "${compile[@]}" "${arguments[@]}" "${link[@]}"
