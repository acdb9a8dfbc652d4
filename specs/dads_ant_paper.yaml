# off-DADS on the Ant with the published settings (Sharma et al. 2020). It takes hours; dads_ant.yaml takes minutes.
extends: agents/dads.yaml

env:
  id: Ant-v5
  max_episode_steps: 200
  kwargs:
    exclude_current_positions_from_observation: false
    include_cfrc_ext_in_observation: false
    terminate_when_unhealthy: false

run: {steps: 5_000_000, eval_every: 100_000, eval_episodes: 1}

params:
  hidden: [512, 512]
  batch_size: 256
  gamma: 0.99
  n_step: 1
  capacity: 10_000
  warmup_steps: 2000
  updates_per_step: 0.128

# The skill model trains on off-policy steps, with clipped importance weights.
components:
  importance: {type: ImportanceWeight, clip: 10}
  model_sampler: {fields: null}

state:
  behaviour: float             # the action's log-probability under the behavior policy

events:
  choose:
    do:
      - policy_input = see(obs, skill)
      - action = learner.act(policy_input)
      - behaviour = learner.score(policy_input, action)
      - return action
  remember:
    do:
      - memory.add(obs=obs, action=action, next_obs=next_obs, skill=skill, behaviour=behaviour)
  train_model:
    do:
      - window = model_sampler.sample($batch_size)
      - policy_input = see(window.obs, window.skill)
      - log_prob = learner.score(policy_input, window.action)
      - weight = importance(log_prob, window.behaviour, window.valid)
      - fit(window, weight)
