# Flat SAC on the task of dads_ant_manager, as a baseline. To enable HER, set params.relabel_share to 0.8.
extends: agents/her.yaml

env:
  id: Ant-v5
  vectorized: true
  count: 10
  max_episode_steps: 400
  kwargs:
    exclude_current_positions_from_observation: false
    include_cfrc_ext_in_observation: false
    terminate_when_unhealthy: false
    contact_cost_weight: 0     # the env's reward is unused, so contact forces need not be computed
  wrappers: [{type: Navigation, distance: 10, radius: 1.5}]

run: {steps: 500_000, eval_every: 20%, eval_episodes: 20}

params:
  hidden: [128, 128]
  lr: {type: LinearSchedule, start: 1e-3, end: 1e-4, steps: 100%}
  tau: 0.01
  batch_size: 256
  gamma: 0.995
  n_step: 3
  capacity: 500_000
  warmup_steps: 20_000
  updates_per_step: 0.1
  relabel_share: 0

components:
  learner: {td_loss: {clip: null}, temperature: {initial: 0.003}, critic: {layer_norm: true}}
