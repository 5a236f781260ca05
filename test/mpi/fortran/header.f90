! mpif.h: special arguments, indices, and the calls of MPI 1.
program header
  implicit none
  include 'mpif.h'
  integer :: ierror, rank, total, which, key, copy, value, pair, done
  integer :: requests(3), indices(3), status(MPI_STATUS_SIZE), statuses(MPI_STATUS_SIZE, 3)
  integer, volatile :: got(2)
  logical :: found

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  total = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  if (total /= 6 .or. ierror /= MPI_SUCCESS) error stop 1

  requests = MPI_REQUEST_NULL
  call MPI_Irecv(got(1), 1, MPI_INTEGER, MPI_ANY_SOURCE, 7, MPI_COMM_SELF, requests(2), ierror)
  call MPI_Send(total, 1, MPI_INTEGER, 0, 7, MPI_COMM_SELF, ierror)
  call MPI_Waitany(3, requests, which, status, ierror)
  if (which /= 2 .or. status(MPI_TAG) /= 7 .or. got(1) /= 6) error stop 2
  call MPI_Waitany(3, requests, which, MPI_STATUS_IGNORE, ierror)
  if (which /= MPI_UNDEFINED .or. any(MPI_STATUS_IGNORE /= 0)) error stop 3
  call MPI_Irecv(got(2), 1, MPI_INTEGER, 0, 8, MPI_COMM_SELF, requests(3), ierror)
  call MPI_Send(rank, 1, MPI_INTEGER, 0, 8, MPI_COMM_SELF, ierror)
  call MPI_Waitsome(3, requests, done, indices, statuses, ierror)
  if (done /= 1 .or. indices(1) /= 3 .or. statuses(MPI_TAG, 1) /= 8) error stop 4
  if (any(requests /= MPI_REQUEST_NULL)) error stop 5

  call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, value, found, ierror)
  if (.not. found .or. value /= huge(1)) error stop 6
  call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0, ierror)
  call MPI_Attr_put(MPI_COMM_WORLD, key, -5, ierror)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierror)
  call MPI_Attr_get(copy, key, value, found, ierror)
  if (.not. found .or. value /= -5) error stop 7
  call MPI_Comm_free(copy, ierror)
  if (copy /= MPI_COMM_NULL) error stop 8
  call MPI_Keyval_free(key, ierror)

  call MPI_Type_hindexed(2, [1, 1], [4, 20], MPI_INTEGER, pair, ierror)
  call MPI_Type_extent(pair, value, ierror)
  if (value /= 20) error stop 9
  call MPI_Type_free(pair, ierror)
  if (MPI_Wtick() <= 0 .or. MPI_Wtick() > 1) error stop 10
  call MPI_Finalize(ierror)
  print *, 'all checks passed'
end program
