/* Preloaded into STAR, so that it attaches the index at the start of a huge page. The kernel maps huge pages only
   there. Anywhere else, each STAR takes a fault for every 4 kB that it reads. */
#define _GNU_SOURCE
#include <stdint.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HUGE_PAGE (2 << 20)

void *shmat(int id, const void *address, int flags) {
    struct shmid_ds segment;
    if (!address && !shmctl(id, IPC_STAT, &segment) && segment.shm_segsz >= HUGE_PAGE) {
        char *room = mmap(0, segment.shm_segsz + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (room != MAP_FAILED) {
            address = room + -(uintptr_t)room % HUGE_PAGE;
            flags |= SHM_REMAP;
        }
    }
    return (void *)syscall(SYS_shmat, id, address, flags);
}
