# h-DQN collects a key before it exits a grid. The manager's updates start once the worker reaches every goal reliably.
extends: agents/hdqn.yaml

env: {id: skillwire/KeyGrid-v0, count: 16}
run: {steps: 100_000, eval_every: 10%}

params: {period: 10}

components:
  success: {window: 200, gate_rate: 0.95, gate_successes: 100}
