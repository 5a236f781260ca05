! `use mpi`: strings, logicals, callbacks, and what C sees of Fortran's objects.
program module
  use mpi
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  interface
    integer(c_int) function attribute_in_c(comm, key) bind(C)
      import
      integer(c_int), value :: comm, key
    end function
  end interface
  external :: add_state, count_deletes, note_error
  integer :: ierror, info, length, key, grid, copy, handler, dims(2), coords(2)
  integer :: deletes, noted(2)
  common /seen/ deletes, noted
  integer(MPI_ADDRESS_KIND) :: value
  logical :: found, periods(2)
  character(len=8) :: text

  call MPI_Init(ierror)
  call MPI_Info_create(info, ierror)
  call MPI_Info_set(info, '  key  ', ' a value ', ierror)
  length = len(text)
  call MPI_Info_get_string(info, 'key', length, text, found, ierror)
  if (.not. found .or. length /= 7 .or. text /= 'a value') error stop 1
  length = 3
  call MPI_Info_get_string(info, 'key', length, text, found, ierror)
  if (length /= 7 .or. text /= 'a v') error stop 2
  call MPI_Info_get(info, 'absent', len(text), text, found, ierror)
  if (found .or. text /= 'a v') error stop 3
  call MPI_Info_free(info, ierror)

  call MPI_Cart_create(MPI_COMM_WORLD, 2, [3, 1], [.false., .true.], .false., grid, ierror)
  call MPI_Cart_get(grid, 2, dims, periods, coords, ierror)
  if (periods(1) .or. .not. periods(2)) error stop 4

  deletes = 0
  call MPI_Comm_create_keyval(add_state, count_deletes, key, 100_MPI_ADDRESS_KIND, ierror)
  call MPI_Comm_set_attr(grid, key, 5_MPI_ADDRESS_KIND, ierror)
  call MPI_Comm_dup(grid, copy, ierror)
  call MPI_Comm_get_attr(copy, key, value, found, ierror)
  if (.not. found .or. value /= 105 .or. attribute_in_c(copy, key) /= 105) error stop 5
  call MPI_Comm_free(copy, ierror)
  if (deletes /= 105) error stop 6
  call MPI_Comm_free_keyval(key, ierror)

  call MPI_Comm_create_errhandler(note_error, handler, ierror)
  call MPI_Comm_set_errhandler(grid, handler, ierror)
  call MPI_Errhandler_free(handler, ierror)
  call MPI_Send(length, 1, MPI_INTEGER, 3, 0, grid, ierror)
  if (ierror /= MPI_ERR_RANK .or. any(noted /= [grid, MPI_ERR_RANK])) error stop 7
  call MPI_Comm_free(grid, ierror)

  call MPI_Sizeof([1d0, 2d0], length, ierror)
  if (length /= 8) error stop 8
  call MPI_Finalize(ierror)
  print *, 'all checks passed'
end program

subroutine add_state(comm, key, state, old, new, keep, ierror)
  use mpi
  integer :: comm, key, ierror
  integer(MPI_ADDRESS_KIND) :: state, old, new
  logical :: keep
  new = old + state
  keep = .true.
  ierror = MPI_SUCCESS
end subroutine

subroutine count_deletes(comm, key, value, state, ierror)
  use mpi
  integer :: comm, key, ierror, deletes, noted(2)
  integer(MPI_ADDRESS_KIND) :: value, state
  common /seen/ deletes, noted
  deletes = deletes + int(value)
  ierror = MPI_SUCCESS
end subroutine

subroutine note_error(comm, code)
  integer :: comm, code, deletes, noted(2)
  common /seen/ deletes, noted
  noted = [comm, code]
end subroutine
