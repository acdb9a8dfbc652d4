# The Ant task on which the skill-discovery methods are compared, with a learner tuned for a laptop CPU.
extends: skills.yaml

env:
  id: Ant-v5
  vectorized: true
  count: 10
  max_episode_steps: 200
  kwargs:
    exclude_current_positions_from_observation: false
    include_cfrc_ext_in_observation: false
    terminate_when_unhealthy: false
    contact_cost_weight: 0     # the env's reward is unused, so contact forces need not be computed

run: {steps: 720_000, eval_every: 240_000, eval_episodes: 1, checkpoint_every: 240_000}

params:
  hold: 50
  hidden: [128, 128]
  lr: {type: LinearSchedule, start: 1e-3, end: 1e-4, steps: 100%}
  tau: 0.01
  temperature: 0.006
  batch_size: 256
  gamma: 0.99
  n_step: 3
  capacity: 300_000
  warmup_steps: 2000
  updates_per_step: 0.192
  relabel_share: 0.5
  skill_gain: 2

components:
  learner: {critic: {layer_norm: true}}
  model_sampler: {newest: 50_000}
