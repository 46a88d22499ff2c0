"""What a job needs of the machine: files, the cache, threads and memory."""
