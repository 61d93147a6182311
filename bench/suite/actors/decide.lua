-- For wrk: asks for a new action in each request, and prints how many were allowed, how many were not, and the seconds.
-- Arguments: a number that no other load uses, then for each project its path prefix, a token and an instruction.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  targets, asked, allowed = {}, 0, 0
  for at = 2, #arguments, 3 do
    table.insert(targets, {
      path = arguments[at] .. "/v1/actions",
      headers = { Authorization = "Bearer " .. arguments[at + 1] },
      start = '{"instruction":"' .. arguments[at + 2] .. '","action":{"kind":"tool","name":"tracker.add","args":{"title":"'
        .. arguments[1] .. '","n":',
    })
  end
end

function request()
  asked = asked + 1
  local target = targets[asked % #targets + 1]
  return wrk.format("POST", target.path, target.headers, target.start .. asked .. "}}}")
end

function response(_, _, body)
  if body:find('"verdict":"act"', 1, true) then allowed = allowed + 1 end
end

function done(summary)
  local allowed = threads[1]:get("allowed")
  print(allowed, summary.requests - allowed, summary.duration / 1e6)
end
