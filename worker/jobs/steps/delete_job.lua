-- Remove a job in any state. Returns false if it belongs to another owner, and the name of a model that needs it.
local job, holders = key('job', given.id), key('holders', given.id)
local owner = field(job, 'owner')
if owner ~= given.owner then return not owner end
local models = redis.call('SMEMBERS', holders)
for _, id in ipairs(models) do
  if field(key('model', id), 'job') == given.id then return field(key('model', id), 'name') end
end
even_when_full()
for _, id in ipairs(models) do set_history(key('model', id), history_without(key('model', id), given.id)) end
redis.call('DEL', holders)
-- Whoever waits for its webhook hears that it was canceled.
if field(job, 'receiver') and not field(job, 'finished_at') then finish(given.id, 'canceled') end
delete_job(given.id)
return true
