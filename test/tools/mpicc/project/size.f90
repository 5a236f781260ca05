program size_of_the_job
    use mpi_f08
    integer :: ranks
    call MPI_Init()
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    print '(i0)', ranks
    call MPI_Finalize()
end program
