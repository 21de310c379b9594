"""Tables in files, read whole or by ranges of rows. Nothing here needs Redis, so it also runs on Dask."""
