-- Keep a file from being deleted for `lease_ms` more, while it is written. Returns whether Redis knows of files.
even_when_full()
if given.new or is_being_written(given.file) then redis.call('ZADD', key('loose'), now + given.lease_ms, given.file) end
return redis.call('EXISTS', key('storage'))
