# DDPG with HER trains the Fetch arm to reach a goal. Requires the extra `robotics`.
extends: her_fetch_push.yaml

env: {id: "gymnasium_robotics:FetchReach-v4"}
run: {steps: 20_000, eval_every: 20%}

params: {hidden: [64, 64], lr: {start: 2e-3}, tau: 0.01, warmup_steps: 1000}

components:
  sampler: {idle_weight: 1}
  learner: {explore: {uniform_share: 0.2}, actor: {action_cost: 0.5}}
