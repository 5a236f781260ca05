/* Where in the process a piece of code lies, and which call a thread is in. */
#ifndef OW_CODE_H
#define OW_CODE_H

#include <stdbool.h>
#include <stdint.h>

/* Whether an address lies in libonward, or in a component that it has loaded. */
bool ow_is_library_code(uintptr_t address);
/* The same for the Python interpreter. */
bool ow_is_python_code(uintptr_t address);

/* Either may be empty. */
struct ow_call_site {
    char call[64];   /* "MPI_Recv" */
    char caller[96]; /* "solve (heat+0x1a2f)", with an address for addr2line */
};

/* Reads this thread's stack for the call by which the program entered the library. It may wait for
 * another thread's dlopen(), so hold no lock. */
void ow_find_call_site(struct ow_call_site *site);

#endif
