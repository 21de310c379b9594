-- Remove a dataset from its owner's view. Returns false if it belongs to another owner.
local owner = field(key('dataset', given.id), 'owner')
if owner ~= given.owner then return not owner end
even_when_full()
delete_dataset(given.id)
return true
