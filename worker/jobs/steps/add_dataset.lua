-- Make uploaded chunks, or a file, a dataset. Called first with neither, as the table may be stored already.
local dataset = key('dataset', given.id)
if redis.call('EXISTS', dataset) == 0 then
  local refusal = over_quota(given.owner, given.size, given.in_file)
  if refusal then return refusal end
  if given.upload and redis.call('LLEN', given.upload) == tonumber(given.chunks) then
    redis.call('RENAME', given.upload, key('chunks', given.id))
    redis.call('PERSIST', key('chunks', given.id))
  elseif not (given.file and is_being_written(given.file)) then
    return {'needs_content'}
  end
  redis.call('HSET', dataset, 'version', given.version, 'id', cjson.encode(given.id), 'owner', cjson.encode(given.owner),
    'rows', given.rows, 'columns', given.columns, 'jobs', 0)
  charge(dataset, given.size)
  if given.file then attach_file(dataset, given.file, given.size) end
elseif given.lost and given.lost == field(dataset, 'file') then
  if not is_being_written(given.file) then return {'needs_content'} end
  detach_file(dataset)
  attach_file(dataset, given.file, given.size)
end
redis.call('HSET', dataset, 'name', given.name, 'created_at', now, 'reading', given.reading, 'layout', given.layout)
redis.call('ZADD', key('datasets', given.owner), count('sequence', 1), given.id)
redis.call('ZADD', key('datasets'), now, given.id)
return {'added', field(dataset, 'file')}
