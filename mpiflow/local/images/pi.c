/* Integrates 4 / (1 + x^2) over [0, 1], with the slices dealt out among the ranks. */
#include <mpi.h>
#include <stdio.h>

#define SLICES 1000000

int main(int argc, char **argv) {
    int rank, ranks, length;
    char host[MPI_MAX_PROCESSOR_NAME];
    double part = 0, pi;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Get_processor_name(host, &length);
    printf("Rank %d on host %s\n", rank, host);
    fflush(stdout);

    for (int slice = rank; slice < SLICES; slice += ranks) {
        double x = (slice + 0.5) / SLICES;
        part += 4 / (1 + x * x) / SLICES;
    }
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("pi is approximately %.10f\n", pi);
    return MPI_Finalize();
}
