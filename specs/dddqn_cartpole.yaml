# Double, dueling DQN with n-step returns and prioritized replay. Each can be enabled separately.
extends: dqn_cartpole.yaml

run: {steps: 60_000}

params:
  double: true
  dueling: true
  n_step: 3
  prioritized: true
  lr: {start: 2.5e-3}
  tau: 0.05
  capacity: 30_000             # small, because n-step returns are biased toward the behavior policy
