# DADS (Sharma et al. 2020): rewards state changes that the skill dynamics model finds more likely under the current
# skill than under `rivals` alternative skills.
extends: method.yaml
params: {rivals: 100, plan_hold: 10, plans: true, rescales: true}

components:
  model:      {type: MixtureDynamics, state: $sensed, hide: $sensors.located, skill: $skill, steps: $span, hidden: $hidden}
  mean_move:  {type: MeanMove}
  likelihood: {type: LikelihoodLoss}
  reward:     {type: PredictabilityReward, model: $model, rivals: $rivals}
  planner:    {type: MPPIPlanner, model: $model, position: $sensors.located, hold: $plan_hold}
  timer:      {type: Timer, period: $plan_hold}

state: {age: int, plan: $planner.plan_space}

flows:
  measure(window):             # returns each window's first state and its mean change per step
    - states, next_states = sense(window)
    - start_state, _, state_delta = mean_move(states, window.skill, next_states, window.valid)
    - return start_state, state_delta
  fit(window, held, weight=1):
    - start_state, state_delta = measure(window)
    - model.observe(start_state, state_delta)
    - log_prob = model.log_prob(start_state, held, state_delta)
    - model_loss = likelihood(log_prob, weight)
    - optimizer.minimize(model_loss)
  rescale(window):
    - start_state, _ = measure(window)
    - model.rescale(start_state)
  pay(window, held):
    - start_state, state_delta = measure(window)
    - rewards = reward(start_state, held, state_delta)
    - return rewards
  aim(obs, goal, held):
    - age, is_due = timer(age)
    - start_state = sensors(obs)
    - held, plan = planner(start_state, goal, plan) if is_due
    - return held
