-- For wrk: asks for actions and reports their outcomes, until it has caused so many records.
-- Arguments: a token, an instruction and that number.
function init(arguments)
  wrk.headers["Authorization"] = "Bearer " .. arguments[1]
  start = '{"instruction":"' .. arguments[2] .. '","action":{"kind":"tool","name":"tracker.add","args":{"n":'
  asked, left, owed = 0, tonumber(arguments[3]), {}
end

function request()
  local action = table.remove(owed)
  if action then return wrk.format("POST", "/v1/actions/" .. action .. "/outcome", nil, '{"status":"succeeded"}') end
  asked = asked + 1
  return wrk.format("POST", "/v1/actions", nil, start .. asked .. "}}}")
end

function response(status, _, body)
  if status ~= 200 then os.exit(1) end
  if body:find('"verdict":"act"', 1, true) then table.insert(owed, body:match('"id":"(a%d+)"')) end
  left = left - 1
  if left == 0 then os.exit(0) end
end

function done()
  os.exit(1)
end
