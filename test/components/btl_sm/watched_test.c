/* Shared memory under the tools that watch a program. */
#include "tools/run/script.h"

#include <stdlib.h>

/* A library that is itself built with a sanitizer suits neither tool. */
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
#define BUILD(flags) "exit 77;"
#else
#define BUILD(flags) "onward-mpicc -D_GNU_SOURCE " flags " \"$WATCHED\" -o watched || exit;"
#endif

static const struct script scripts[] = {
    {"valgrind is quiet",
     "command -v valgrind >/dev/null || exit 77;" BUILD(
         "-O") "onward-run -n 2 valgrind -q --error-exitcode=9 ./watched 2000000 2000000"},
    {"AddressSanitizer sees a receive of any length overflow",
     "echo 'int main(void) { return 0; }' | onward-mpicc -fsanitize=address -xc - 2>/dev/null &&"
     "./a.out || exit 77;" BUILD(
         "-fsanitize=address") "for length in 16 8192 2000000; do ASAN_OPTIONS=symbolize=0 "
                               "onward-run -n 2 ./watched $length "
                               "$((length - 8)) 2>&1 | grep -c 'ERROR: AddressSanitizer: "
                               "heap-buffer-overflow'; done; true",
     0, "1\n1\n1\n"},
    {"a tracer is admitted before the program can name its own, or not at all",
     BUILD("") "export SHOW_PTRACER=1; onward-run -n 2 ./watched 2000000 2000000;"
               "ONWARD_NO_PTRACER=1 onward-run -n 2 ./watched 8 8",
     0, "parent before main\nparent before main\n"},
};

int main(int argc, char **argv)
{
    setenv("WATCHED", source_path("test/components/btl_sm/watched.c"), 1);
    return scripts_main(argc, argv, scripts, COUNT(scripts));
}
