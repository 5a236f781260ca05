/* The library that onward-run preloads has these too. */
#include "commons.h"

_Alignas(16) int onward_mpi_status_[8], onward_mpi_statuses_[8];
_Alignas(16) struct om_sentinels onward_mpi_sentinels_;
