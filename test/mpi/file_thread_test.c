/* Threads that share a file, beside a helper that moves their requests. */
#include "mpi/support.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 3, RECORDS = 100 };

static MPI_File file;

/* Each record goes wherever the individual pointer then is. */
static void *append_records(void *argument)
{
    MPI_Request request;
    for (int i = 0; i < RECORDS; i++) {
        long record[] = {*(int *)argument * RECORDS + i, -1};
        if (i % 2) {
            MPI_File_write(file, record, 2, MPI_LONG, MPI_STATUS_IGNORE);
        } else {
            MPI_File_iwrite(file, record, 2, MPI_LONG, &request);
            if (i % 4)
                MPI_Wait(&request, MPI_STATUS_IGNORE);
            else
                MPI_Request_free(&request); /* external32 has copied the record */
        }
    }
    return NULL;
}

MPI_TEST_AT(MPI_THREAD_MULTIPLE, threads_share_the_individual_pointer)
{
    static long records[THREADS * RECORDS][2];
    static bool seen[THREADS * RECORDS];
    char path[] = "/tmp/onward-file-XXXXXX";
    pthread_t threads[THREADS];
    int numbers[THREADS];
    close(mkstemp(path));
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                  &file);
    MPI_File_set_view(file, 0, MPI_LONG, MPI_LONG, "external32", MPI_INFO_NULL);
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, append_records, &numbers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_File_sync(file);
    MPI_File_read_at(file, 0, records, 2 * THREADS * RECORDS, MPI_LONG, MPI_STATUS_IGNORE);
    for (int i = 0; i < THREADS * RECORDS; i++) {
        assert_in_range(records[i][0], 0, THREADS * RECORDS - 1);
        assert_true(!seen[records[i][0]] && records[i][1] == -1);
        seen[records[i][0]] = true;
    }
    MPI_File_close(&file);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {MPI_SCENARIO(threads_share_the_individual_pointer), .ranks = 1},
        {MPI_SCENARIO(threads_share_the_individual_pointer), .ranks = 1, .mca = "progress=async"},
    };
    return scenarios_main(argc, argv, scenarios, COUNT(scenarios), NULL);
}
