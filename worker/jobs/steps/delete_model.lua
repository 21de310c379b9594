-- Remove a name. Its jobs stay, and may expire again.
local model = key('model', given.id)
local owner = field(model, 'owner')
if not owner then return end
even_when_full()
let_go(given.id, field(model, 'job'))
for _, earlier in ipairs(field(model, 'history')) do let_go(given.id, earlier.job) end
redis.call('ZREM', key('models', owner), given.id)
charge(model, 0 - field(model, 'size'))
redis.call('DEL', model)
