# SAC selects the skills of a dads_ant run to reach a goal 10 m away. The reward is sparse: 1 on arrival.
extends: agents/skill_manager.yaml

env:
  id: Ant-v5
  vectorized: true
  count: 20
  max_episode_steps: 400
  kwargs:
    exclude_current_positions_from_observation: false
    include_cfrc_ext_in_observation: false
    terminate_when_unhealthy: false
    contact_cost_weight: 0     # the env's reward is unused, so contact forces need not be computed
  wrappers: [{type: Navigation, distance: 10, radius: 1.5}]

run: {steps: 500_000, eval_every: 20%, eval_episodes: 20}

params:
  skills_run: runs/dads_ant-1
  period: 20
  lr: {type: LinearSchedule, start: 1e-3, end: 1e-4, steps: 100%}
  gamma: 0.995
  warmup_steps: 60_000
  updates_per_step: 0.04

components:
  manager:
    view: {keep: []}           # its only input is the offset to the goal
    learner: {temperature: {initial: 0.003, learned: false}, critic: {layer_norm: true}}
