/* Handles as ints. A predefined handle is its own number, and an object's address gets one when it
 * is first asked for. Numbers are never taken back: a later object at that address has the same
 * one, so objects cost nothing to free, and the table grows no faster than the heap. */
#include "mpi/core/error.h"

#include <search.h>
#include <stdlib.h>

enum { FIRST_NUMBER = 4096 };

struct pairing {
    void *handle;
    int number;
};

/* Under om_lock(). Both trees have all the entries. */
static void *by_handle, *by_number;
static int next_number = FIRST_NUMBER;

static int compare_handles(const void *a, const void *b)
{
    uintptr_t x = (uintptr_t)((const struct pairing *)a)->handle;
    uintptr_t y = (uintptr_t)((const struct pairing *)b)->handle;
    return (x > y) - (x < y);
}

static int compare_numbers(const void *a, const void *b)
{
    return ((const struct pairing *)a)->number - ((const struct pairing *)b)->number;
}

/* A conversion has no way to return an error. */
static int add(void *handle)
{
    struct pairing *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (struct pairing){handle, next_number};
    if (!entry || !tsearch(entry, &by_handle, compare_handles) ||
        !tsearch(entry, &by_number, compare_numbers))
        onward_abort(MPI_ERR_NO_MEM, "out of memory while turning an MPI handle into an int");
    return next_number++;
}

static int to_int(void *handle)
{
    if (!om_is_object(handle))
        return (int)(intptr_t)handle;
    om_lock();
    struct pairing **found = tfind(&(struct pairing){handle}, &by_handle, compare_handles);
    int number = found ? (*found)->number : add(handle);
    om_unlock();
    return number;
}

/* An unknown number gives 0, which no call accepts as a handle. */
static void *from_int(int number)
{
    if (number < FIRST_NUMBER)
        return (void *)(intptr_t)(number < 0 ? 0 : number);
    om_lock();
    struct pairing **found =
        tfind(&(struct pairing){.number = number}, &by_number, compare_numbers);
    void *handle = found ? (*found)->handle : NULL;
    om_unlock();
    return handle;
}

int PMPI_Comm_toint(MPI_Comm comm)
{
    return to_int(comm);
}

MPI_Comm PMPI_Comm_fromint(int comm)
{
    return from_int(comm);
}

int PMPI_Errhandler_toint(MPI_Errhandler errhandler)
{
    return to_int(errhandler);
}

MPI_Errhandler PMPI_Errhandler_fromint(int errhandler)
{
    return from_int(errhandler);
}

int PMPI_File_toint(MPI_File file)
{
    return to_int(file);
}

MPI_File PMPI_File_fromint(int file)
{
    return from_int(file);
}

int PMPI_Group_toint(MPI_Group group)
{
    return to_int(group);
}

MPI_Group PMPI_Group_fromint(int group)
{
    return from_int(group);
}

int PMPI_Info_toint(MPI_Info info)
{
    return to_int(info);
}

MPI_Info PMPI_Info_fromint(int info)
{
    return from_int(info);
}

int PMPI_Message_toint(MPI_Message message)
{
    return to_int(message);
}

MPI_Message PMPI_Message_fromint(int message)
{
    return from_int(message);
}

int PMPI_Op_toint(MPI_Op op)
{
    return to_int(op);
}

MPI_Op PMPI_Op_fromint(int op)
{
    return from_int(op);
}

int PMPI_Request_toint(MPI_Request request)
{
    return to_int(request);
}

MPI_Request PMPI_Request_fromint(int request)
{
    return from_int(request);
}

int PMPI_Session_toint(MPI_Session session)
{
    return to_int(session);
}

MPI_Session PMPI_Session_fromint(int session)
{
    return from_int(session);
}

int PMPI_Type_toint(MPI_Datatype datatype)
{
    return to_int(datatype);
}

MPI_Datatype PMPI_Type_fromint(int datatype)
{
    return from_int(datatype);
}

int PMPI_Win_toint(MPI_Win win)
{
    return to_int(win);
}

MPI_Win PMPI_Win_fromint(int win)
{
    return from_int(win);
}
