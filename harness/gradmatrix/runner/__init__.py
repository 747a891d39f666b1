"""Plans the cells, builds the runtimes and supervises the workers."""
