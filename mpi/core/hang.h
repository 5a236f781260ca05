/* What the search for deadlocks asks of the front. */
#ifndef OM_HANG_H
#define OM_HANG_H

#include <onward/hang.h>
#include <stdatomic.h>

extern const struct onward_front om_front;

/* Set for good once a thread may call MPI, or Onward beneath it, while another waits. */
extern atomic_bool om_admits_threads;
/* Those that await their MPI_Grequest_complete. */
extern atomic_long om_generalised_requests;

#endif
