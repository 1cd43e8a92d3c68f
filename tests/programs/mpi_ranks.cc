// Sums a number over all ranks in each step. The rank that is named leaks, or every one for -1.
#include <ebbline/step.h>
#include <unistd.h>

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdlib>
#include <string>

void* volatile g_block;

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int leaker = std::stoi(argv[1]);
  for (int step = 0; step < 80; ++step) {
    int sum = 0;
    MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (leaker == rank || leaker == -1) g_block = std::malloc(1 << 20);  // LEAK
    usleep(5000);
    ebbline_step();
  }
  MPI_Finalize();
}
