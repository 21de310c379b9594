-- Remove a job in any state. Returns false if it belongs to another owner.
local owner = field(key('job', given.id), 'owner')
if owner ~= given.owner then return not owner end
even_when_full()
delete_job(given.id)
return true
