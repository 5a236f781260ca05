#include "util/code.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unwind.h>

struct object {
    uintptr_t address;
    const char *name; /* without its folder */
    uintptr_t offset; /* of the address, as the file has it */
};

static int match_object(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct object *object = argument;
    uintptr_t offset = object->address - info->dlpi_addr;
    (void)size;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type != PT_LOAD ||
            offset - info->dlpi_phdr[i].p_vaddr >= info->dlpi_phdr[i].p_memsz)
            continue;
        const char *path = *info->dlpi_name ? info->dlpi_name : program_invocation_name;
        object->name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
        object->offset = offset;
        return 1;
    }
    return 0;
}

/* Unlike dladdr(), this does not wait for the constructors of another thread's dlopen(). */
static struct object object_at(uintptr_t address)
{
    struct object object = {address, "", address};
    dl_iterate_phdr(match_object, &object);
    return object;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_library(struct object object)
{
    return starts_with(object.name, "libonward.") || starts_with(object.name, "mca_");
}

bool ow_is_library_code(uintptr_t address)
{
    return is_library(object_at(address));
}

bool ow_is_python_code(uintptr_t address)
{
    const char *name = object_at(address).name;
    return starts_with(name, "python") || starts_with(name, "libpython");
}

/* Frames come from the innermost outwards, so the last call that is noted is the program's. */
static _Unwind_Reason_Code read_frame(struct _Unwind_Context *frame, void *argument)
{
    struct ow_call_site *site = argument;
    struct object object = object_at(_Unwind_GetIP(frame) - 1);
    Dl_info info;
    const char *symbol =
        dladdr((void *)object.address, &info) && info.dli_sname ? info.dli_sname : "";
    const char *call = symbol + starts_with(symbol, "PMPI");
    if (starts_with(call, "MPI_") || starts_with(call, "MPIX_") || starts_with(call, "onward_")) {
        const char *suffix = strstr(call, "_untraced");
        snprintf(site->call, sizeof site->call, "%.*s",
                 (int)(suffix ? (size_t)(suffix - call) : strlen(call)), call);
        *site->caller = '\0';
    } else if (!*site->caller && !is_library(object) && !starts_with(object.name, "libmpi")) {
        snprintf(site->caller, sizeof site->caller, "%.32s%s%.40s+%#zx%s", symbol,
                 *symbol ? " (" : "", object.name, (size_t)object.offset, *symbol ? ")" : "");
        if (*site->call)
            return _URC_END_OF_STACK;
    }
    return _URC_NO_REASON;
}

void ow_find_call_site(struct ow_call_site *site)
{
    *site = (struct ow_call_site){0};
    _Unwind_Backtrace(read_frame, site);
}
