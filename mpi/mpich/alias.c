/* MPICH has several libraries, and Debian has other names for them. Here each is empty, and only
 * needs libmpi.so.12. */
void MPIR_Dup_fn(void);

/* Without a use of that library, the linker may drop the need. */
__attribute__((used)) static void (*const needed)(void) = MPIR_Dup_fn;
