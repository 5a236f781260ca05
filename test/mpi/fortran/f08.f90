! `use mpi_f08`: typed handles, optional errors, large counts and callbacks.
program f08
  use mpi_f08
  use, intrinsic :: iso_c_binding
  implicit none
  procedure(MPI_User_function) :: larger
  type(MPI_Datatype) :: pair, absolute
  type(MPI_Op) :: op
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: statuses(2)
  type(c_ptr) :: detached
  integer :: rank, ierror, pairs(2), spread(3), ones(3), places(3)
  integer, asynchronous :: got, sent
  integer(MPI_ADDRESS_KIND) :: address(1)
  integer(MPI_COUNT_KIND) :: count
  integer, asynchronous :: grid(4, 5), row(12)
  integer :: i
  integer, target :: room(200)

  call MPI_Init()
  call MPI_Comm_rank(comm=MPI_COMM_WORLD, rank=rank, ierror=ierror)
  if (ierror /= MPI_SUCCESS) error stop 1

  sent = 10 + rank
  call MPI_Get_address(sent, address(1))
  call MPI_Type_create_struct(1, [1], address, [MPI_INTEGER], absolute)
  call MPI_Type_commit(absolute)
  call MPI_Irecv(got, 1_MPI_COUNT_KIND, MPI_INTEGER, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, requests(1))
  call MPI_Isend(MPI_BOTTOM, 1, absolute, mod(rank + 1, 3), 3, MPI_COMM_WORLD, requests(2))
  call MPI_Waitall(2, requests, statuses)
  call MPI_Get_count(statuses(1), MPI_BYTE, count)
  if (got /= 10 + statuses(1)%MPI_SOURCE .or. count /= 4) error stop 2
  if (any(requests /= MPI_REQUEST_NULL)) error stop 3
  call MPI_Type_free(absolute)

  call MPI_Type_contiguous(2, MPI_INTEGER, pair)
  call MPI_Type_commit(pair)
  call MPI_Op_create(larger, .true., op)
  pairs = [rank, -rank]
  call MPI_Allreduce(MPI_IN_PLACE, pairs, 1, pair, op, MPI_COMM_WORLD)
  if (any(pairs /= [2, 0])) error stop 4
  call MPI_Op_free(op)
  call MPI_Type_free(pair)

  ones = 1
  places = [0, 4, 8]
  spread = rank
  call MPI_Alltoallw(MPI_IN_PLACE, ones, places, [MPI_DATATYPE_NULL], spread, ones, places, &
      [MPI_INTEGER, MPI_INTEGER, MPI_INTEGER], MPI_COMM_WORLD)
  if (any(spread /= [0, 1, 2])) error stop 5

  ! Sections with gaps, of which the count takes only a part.
  grid = 0
  row = [(i, i = 1, 12)]
  call MPI_Irecv(grid(2:4:2, 5:1:-2), 5, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1))
  call MPI_Issend(row(::2), 5, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  if (any([grid(2:4:2, 5:1:-2)] /= [1, 3, 5, 7, 9, 0]) .or. sum(grid) /= 25) error stop 7
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
  call MPI_Irecv(row(::2), 7, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1), ierror)
  if (ierror /= MPI_ERR_BUFFER) error stop 8
  call MPI_Iallreduce(row(::2), grid, 6, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, requests(1), ierror)
  if (ierror /= MPI_ERR_BUFFER) error stop 9

  call MPI_Buffer_attach(room, 800)
  call MPI_Buffer_detach(detached, got)
  if (.not. c_associated(detached, c_loc(room)) .or. got /= 800) error stop 6
  call MPI_Finalize()
  print *, 'all checks passed'
end program

subroutine larger(in, inout, length, datatype)
  use mpi_f08
  use, intrinsic :: iso_c_binding
  type(c_ptr), value :: in, inout
  integer :: length, bytes
  type(MPI_Datatype) :: datatype
  integer, pointer :: a(:), b(:)
  call MPI_Type_size(datatype, bytes)
  call c_f_pointer(in, a, [length * bytes / 4])
  call c_f_pointer(inout, b, [length * bytes / 4])
  b = max(a, b)
end subroutine
