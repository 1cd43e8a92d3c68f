/* cc steps.c $(pkg-config --cflags --libs ebbline-pool) */
#include <ebbline/pool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(ebbline_pool_status status) {
  if (status == EBBLINE_POOL_OK) return;
  fprintf(stderr, "%s\n", ebbline_pool_error());
  exit(1);
}

int main(void) {
  const ebbline_pool_options options = {.struct_size = sizeof options, .hard_limit = 64 << 20};
  ebbline_pool* pool;
  ebbline_pool_block batch;
  check(ebbline_pool_create_host(&options, &pool));

  for (int step = 0; step < 100; ++step) {
    ebbline_pool_scope scope;
    check(ebbline_pool_open_scope(pool, "step", EBBLINE_POOL_SCOPE_STEP, &scope));
    check(ebbline_pool_allocate(pool, 16 << 20, NULL, &batch));
    memset(batch.address, step, batch.size);
    check(ebbline_pool_close_scope(pool, scope));
  }

  /* The last batch ended with its step, and the pool knows. */
  if (ebbline_pool_free(pool, batch.handle) == EBBLINE_POOL_NOT_LIVE) puts(ebbline_pool_error());
  ebbline_pool_destroy(pool);
  return 0;
}
