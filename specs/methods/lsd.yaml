# LSD (Park et al. 2022): rewards movement of a state embedding in the direction of the skill. The embedding is
# 1-Lipschitz, so a large distance in it implies a large distance in state space.
extends: method.yaml

params: {span: 25, reward_scale: 10, unit_skills: true, plans: true}

components:
  model:     {type: SkillEmbedding, state: $sensed, skill: $skill, hidden: $hidden, spectral: true, normalize: false}
  alignment: {type: DirectionLoss, model: $model}
  reward:    {type: DirectionReward, model: $model, scale: $reward_scale}
  planner:   {type: DirectionPlanner, model: $model, position: $sensors.located}

flows:
  fit(window, held, weight=1):
    - states, next_states = sense(window)
    - model.observe(states, next_states)
    - embedding_delta = model.move(states, next_states)
    - model_loss = alignment(embedding_delta, held, window.valid, weight)
    - optimizer.minimize(model_loss)
  pay(window, held):
    - states, next_states = sense(window)
    - rewards = reward(states, held, next_states, window.valid)
    - return rewards
  aim(obs, goal, held):
    - start_state = sensors(obs)
    - held = planner(start_state, goal)
    - return held
