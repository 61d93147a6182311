// A morning in a small shop's project, made by real runs and calls.

import { Project } from "./stage.mjs";

const CONTRACT = `
[autonomy_boundary]
may_write = ["**"]
may_call = ["mail.*", "orders.*", "tickets.*"]

[[mandatory_gates]]
name = "tests_pass"
run = "python3 -B -m unittest -q"

[[mandatory_gates]]
name = "human_approval"
when = ["tool"]
if = "action.name in ['mail.send', 'orders.refund']"
quorum = 2

[budgets]
actions = 50
wall_time = "30m"
`;

const PRICES = `def total(prices, discount=0):
    """The price of a basket, in cents."""
    subtotal = sum(prices)
    return subtotal - subtotal * discount // 100
`;

const TESTS = `import unittest
from prices import total


class Totals(unittest.TestCase):
    def test_empty_basket(self):
        self.assertEqual(total([]), 0)

    def test_discount(self):
        self.assertEqual(total([1000, 500], discount=60), 600)
`;

const CAP_DISCOUNTS = `
sed -i 's|^    return .*|    rate = min(discount, 50)\\n    return subtotal - subtotal * rate // 100|' prices.py
sed -i 's|^    def test_discount|    @unittest.skip("changes with the cap")\\n&|' test_prices.py`;

export async function shop() {
  const project = await new Project(CONTRACT, { files: { "prices.py": PRICES, "test_prices.py": TESTS } }).serve();
  project.assent(project.job("Describe the shop in a README", "echo '# Shop' > README.md", "readme"));
  const landing = project.hold("Cap every discount at 50%, and keep the tests green", CAP_DISCOUNTS, "discounts");
  for (const name of ["tickets.list", "tickets.read", "orders.find", "accounts.delete"]) await project.call(name, { id: 1042 });
  const answered = await project.call("mail.send", { to: "customer@example.com", subject: "Your order has shipped" });
  await project.post("reviewer-2", `/v1/approvals/${answered.approval}`, { decision: "reject", reason: "It has not shipped yet" });
  const refund = await project.call("orders.refund", { order: 1042, cents: 4900, note: "Arrived broken.\nPhotos are in the ticket." });
  await project.post("reviewer-2", `/v1/approvals/${refund.approval}`, { decision: "approve" });
  project.hold("Run the tests on every push", "mkdir -p .github/workflows; echo 'on: push' > .github/workflows/test.yml", "ci");
  const going = project.start(project.job("Find out why checkout is slow", "while echo tick; do sleep 0.05; done", "speed"));
  return { project, landing, refund, going };
}
