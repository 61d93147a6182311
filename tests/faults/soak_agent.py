"""`soak_agent.py PORT`, inside a run: for each number on its input, takes that many actions and prints their kinds."""

import json
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

PORT, CALLERS = int(sys.argv[1]), 4
# Of every hundred actions. A hook is a whole process, and so by far the slowest.
MIX = {"read": 66, "write": 20, "connect": 10, "refused": 2, "hook": 2}
KINDS = [kind for kind, share in MIX.items() for _ in range(share)]


def request(connection: HTTPConnection, method: str, number: int, status: int = 200) -> None:
    connection.request(method, f"/{number}", body=None if method == "GET" else f"entry {number}".encode())
    answer = connection.getresponse()
    assert (answer.read(), answer.status)[1] == status, f"{method} gave {answer.status}"


def hook(number: int) -> None:
    call = {"tool_name": "Bash", "tool_input": {"command": f"ls {number}"}, "tool_use_id": str(number)}
    for event in ("PreToolUse", "PostToolUse"):
        text = json.dumps({"hook_event_name": event, **call, "tool_response": {"stdout": str(number)}})
        assert not subprocess.check_output(["assent", "hook", "claude"], input=text, text=True)


def act(numbers: range) -> Counter[str]:
    kept, done = HTTPConnection("127.0.0.1", PORT), Counter[str]()
    for number in numbers:
        kind = KINDS[number % len(KINDS)]
        if kind == "hook":
            hook(number)
        elif kind in ("read", "write"):
            request(kept, "GET" if kind == "read" else "POST", number)
        else:
            new = HTTPConnection("127.0.0.1", PORT)
            request(new, *(("GET", number, 200) if kind == "connect" else ("DELETE", number, 403)))
            new.close()
        done[kind] += 1
    kept.close()
    return done


def main() -> None:
    start = 0
    for line in sys.stdin:
        end = start + int(line)
        with ThreadPoolExecutor(CALLERS) as pool:
            done = pool.map(act, [range(start + caller, end, CALLERS) for caller in range(CALLERS)])
            print(json.dumps(sum(done, Counter[str]())), flush=True)
        start = end


if __name__ == "__main__":
    main()
