/* Takes the place of MPI's header in a build without MPI. It has the handles that Riffle's own
 * functions pass around, and no function, so code that calls MPI does not compile in that build.
 * Such code belongs in a file that has a counterpart named *_absent.c. */
#ifndef IO_NO_MPI_MPI_H
#define IO_NO_MPI_MPI_H

typedef int MPI_Comm;
typedef enum { MPI_BOR, MPI_MAX, MPI_SUM } MPI_Op;
typedef enum { MPI_UINT16_T, MPI_UINT32_T } MPI_Datatype;

enum { MPI_COMM_NULL, MPI_COMM_WORLD };
enum { MPI_UNDEFINED = -1 };

#endif
