"""What jobs do. A step's `build(task, store, folder)` fills one entry's folder, and may return timings."""
