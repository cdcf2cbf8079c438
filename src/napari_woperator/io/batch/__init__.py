"""Applying an operator to many images, locally or on a dask cluster.

`runner.run_batch` drives the stages: `planner` creates a task for each image, `executor` schedules the tasks, and
`worker` writes and measures the outputs of one. `outputs` defines what is stored in the output directory, and
`reporting` derives the tables and the HTML report from it.
"""
