/* Programs that were built for other MPIs. The other MPI is a stand-in whose MPI_Init() exits with
 * 9, and which a program finds by an RPATH. */
#include "script.h"

/* Onward's libraries cannot be loaded into these programs if they were built with a sanitizer. */
#define PLAIN "grep -q 'lib[at]san' \"$(command -v rank)\" && exit 77;"
#define LIBRARY(soname, text, linking) \
    PLAIN "echo '" text "' | cc -w -xc - -fPIC -shared -o " soname " -Wl,-soname," soname linking \
          ";"
#define OTHER_SOURCE \
    "int MPI_Init(void) { exit(9); } int MPI_Comm_size(void) {} int MPI_Finalize(void) {}"
#define OTHER(soname) LIBRARY(soname, OTHER_SOURCE, "")
#define PROGRAM(soname, world, options) \
    "echo 'int main(void) { int n = 0; MPI_Init(0L, 0L); MPI_Comm_size(" world ", &n);" \
    "printf(\"%d\\n\", n); fflush(0L); if (getenv(\"CHILD\")) system(\"eval $CHILD\");" \
    "return MPI_Finalize(); }' | cc -w -include stdlib.h -xc - -xnone -fPIC " options \
    " -o job " soname " -Wl,--disable-new-dtags,-rpath,$PWD;"
#define FOR_MPICH(soname, options) OTHER(soname) PROGRAM(soname, "0x44000000", options)
#define OPEN_MPI_SOURCE \
    "int on; int ompi_mpi_init(void) { return !(on = 1); } " \
    "int MPI_Init(void) { return ompi_mpi_init(); } " \
    "int PMPI_Initialized(int *flag) { *flag = on; return 0; } " \
    "int MPI_Comm_size(int c, int *n) { *n = 1; } int MPI_Finalize(void) { return 0; }"
#define FOR_OPEN_MPI(linking, options) \
    LIBRARY("libmpi.so.40", OPEN_MPI_SOURCE, linking) PROGRAM("libmpi.so.40", "0", options)
#define LOADED "python3 -c 'import ctypes; ctypes.CDLL(\"./job\").main()'"
#define REFUSALS " 2>&1 | grep -o 'build it with onward-mpicc' | uniq"

static const struct script scripts[] = {
    {"the standard ABI",
     OTHER("libmpi_abi.so.1") PROGRAM("libmpi_abi.so.1", "0x101L", "") "./job; echo $?;"
                                                                       "onward-run -n 2 ./job",
     0, "9\n2\n2\n"},
    {"MPICH's, behind a wrapper and with its children as they were",
     FOR_MPICH("libmpi.so.12", "") "CHILD='printenv LD_PRELOAD | grep -c libmpi' "
                                   "onward-run -n 2 sh -c './job; true' | sort | xargs",
     0, "0 0 2 2\n"},
    {"Debian's name for it, loaded later",
     FOR_MPICH("libmpich.so.12", "-shared") "onward-run -n 2 " LOADED, 0, "2\n2\n"},
    {"with AddressSanitizer",
     FOR_MPICH("libmpi.so.12", "-fsanitize=address") "onward-run -n 2 env "
                                                     "ASAN_OPTIONS=detect_leaks=0 ./job",
     0, "2\n2\n"},
    {"turned off",
     FOR_MPICH("libmpi.so.12", "") "onward-run -n 1 --mca launch_base_redirect false ./job", 9,
     .says = "*status 9*"},
    {"turned off for one program",
     "onward-run -l printenv LD_PRELOAD : --mca launch_base_redirect no sh -c 'echo $LD_PRELOAD' | "
     "grep redirect | cut -c2",
     0, "0\n"},
    {"in another launcher's place", FOR_MPICH("libmpi.so.12", "") "onward-run --in-place ./job", 0,
     "1\n"},
    {"MPICH linked statically", "onward-run -n 2 bash -c 'echo cmd=init >&$PMI_FD; exec sleep 99'",
     126, .says = "*a program of another MPI*"},

    {"Open MPI's", FOR_OPEN_MPI("", "") "onward-run -n 1 ./job; onward-run -n 2 ./job", 126, "1\n",
     "*build it with onward-mpicc\n"},
    {"Open MPI's, wrapped", FOR_OPEN_MPI("", "") "onward-run -n 2 env ./job" REFUSALS, 126,
     "build it with onward-mpicc\n"},
    {"Open MPI's, loaded later and bound within",
     FOR_OPEN_MPI(",-Bsymbolic", "-shared") "onward-run -n 2 " LOADED REFUSALS, 126,
     "build it with onward-mpicc\n"},
    {"Open MPI's, as a rank's child", FOR_OPEN_MPI("", "") "onward-run -n 2 rank runs ./job", 0,
     "1\n"},
};

int main(int argc, char **argv)
{
    return scripts_main(argc, argv, scripts, COUNT(scripts));
}
