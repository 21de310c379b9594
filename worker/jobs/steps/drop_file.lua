-- A file's writer is done. Returns true if the record did not take the file, which must then be deleted.
if field(given.record, 'file') == given.file then return false end
even_when_full()
redis.call('ZADD', key('loose'), 0, given.file)
return true
