version: 1
env:
  id: Ant-v5
  vectorized: true
  count: 2
  max_episode_steps: 14
  kwargs:
    exclude_current_positions_from_observation: false
    include_cfrc_ext_in_observation: false
    terminate_when_unhealthy: false
    contact_cost_weight: 0
run:
  best_metric: skills/cells
  steps: 90
  eval_every: 0
  eval_episodes: 0
  checkpoint_every: 80000
  threads: 1
  log_every: 30
params:
  position: $env.position
  features: $position
  blind_to: $position
  heading: $env.heading
  hold: 4
  hidden: [4]
  lr: {type: LinearSchedule, start: 0.001, end: 0.0001, steps: 90}
  tau: 0.01
  temperature: 0.006
  batch_size: 8
  gamma: 0.99
  n_step: 3
  capacity: 30
  warmup_steps: 40
  train_every: 10
  updates_per_step: 0.2
  relabel_share: 0.5
  skill_gain: 2
  model_updates: 2
  model_lr: 0.003
  rivals: 32
  plan_hold: 10
  spread: 0.35
spaces:
  observation: $env.observation_space
  action: $env.action_space
  skill_space: {type: Box, low: -1, high: 1, shape: [2]}
components:
  prior: {type: SkillPrior, space: $skill_space, unit: $method.unit_skills}
  timer: {type: Timer, period: $hold}
  method:
    use:
      params:
        features: $parent.features
        position: $parent.position
        lr: $parent.model_lr
        n_step: $parent.n_step
        span: $n_step
        unit_skills: false
        plans: true
        rescales: true
        rivals: $parent.rivals
        plan_hold: $parent.plan_hold
      spaces:
        observation: $parent.observation
        skill: $parent.skill_space
        sensed: $sensors.output_space
      components:
        sensors: {type: Select, input: $observation, keep: $features, locate: $position}
        model: {type: LinearDynamics, state: $parent.method.sensed, hide: $parent.method.sensors.located, skill: $parent.skill_space, scale: {type: BalancedScale, length: $parent.spread}}
        optimizer: {type: Adam, of: $model, lr: $lr}
        mean_move: {type: MeanMove}
        likelihood: {type: LikelihoodLoss}
        reward: {type: PredictabilityReward, model: $model, rivals: $rivals}
        planner: {type: MPPIPlanner, model: $model, position: $sensors.located, hold: $plan_hold, max_norm: 1}
        timer: {type: Timer, period: $plan_hold}
      flows:
        sense(window):
          - states = sensors(window.obs)
          - next_states = sensors(window.next_obs)
          - return states, next_states
        measure(window):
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
      state:
        age: int
        plan: $planner.plan_space
  body: {type: HeadingFrame, input: $observation, skill: $skill_space, drop: $blind_to, heading: $heading, position: $position}
  normalizer: {type: RunningNormalizer, input: $body.output_space}
  view: {type: Concatenate, inputs: [$normalizer.output_space, $skill_space], gains: [1, $skill_gain]}
  learner:
    use:
      params:
        hidden: $parent.hidden
        activation: relu
        encoder:
        lr: $parent.lr
        tau: $parent.tau
        warmup_steps: 0
      spaces:
        observation: $parent.view.output_space
        action: $parent.action
      components:
        obs_scaler: {type: ObservationScaler, input: $observation}
        reward_scaler: {type: RewardScaler, min_magnitude: 0}
        actor: {type: StochasticPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, pathwise: true}
        critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, scaler: $obs_scaler, ensemble: 2, layer_norm: true}
        target: {type: TargetNetwork, of: $critic, tau: $tau}
        warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
        temperature: {type: EntropyTemperature, action: $action, initial: $parent.temperature, learned: false}
        soft_value: {type: SoftValue}
        td_loss: {type: TDLoss, scaler: $reward_scaler}
        policy_loss: {type: SoftPolicyLoss}
        critic_optimizer: {type: Adam, of: $critic, lr: $lr}
        actor_optimizer: {type: Adam, of: [$actor, $temperature], except_for: $encoder, lr: $lr}
      flows:
        act(obs, greedy=false):
          - sampled_action = actor.sample(obs, greedy)
          - action = warmup(sampled_action)
          - return action
        mode(obs):
          - action = actor.mode(obs)
          - return action
        score(obs, action):
          - log_prob = actor.log_prob(obs, action)
          - return log_prob
        value(obs, action):
          - scaled_q = critic.lowest(obs, action)
          - q = reward_scaler.restore(scaled_q)
          - return q
        learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
          - obs_scaler.calibrate(obs)
          - reward_scaler.calibrate(reward)
          - scaled_reward = reward_scaler(reward)
          - alpha = temperature()
          - next_action, next_log_prob = actor.sample_with_log_prob(next_obs)
          - next_q = target(next_obs, next_action)
          - next_value = soft_value(next_q, next_log_prob, alpha)
          - q = critic(obs, action)
          - critic_loss, td_error = td_loss(q, scaled_reward, discount, next_value, weight)
          - critic_optimizer.minimize(critic_loss)
          - new_action, log_prob = actor.sample_with_log_prob(obs)
          - new_q = critic(obs, new_action)
          - actor_loss = policy_loss(new_q, log_prob, alpha)
          - temperature_loss, entropy = temperature.loss(log_prob)
          - actor_optimizer.minimize(actor_loss, temperature_loss, actor_penalty)
          - target.update()
          - return td_error
  memory: {type: Replay, capacity: $capacity}
  sampler: {type: WindowSampler, of: $memory, length: $n_step, within: skill}
  model_sampler: {type: WindowSampler, of: $memory, length: $method.span, within: skill, fields: [obs, next_obs, skill], newest: 50000}
  returns: {type: NStepReturns, gamma: $gamma}
state:
  skill: $skill_space
  age: int
flows:
  see(obs, held):
    - visible_obs = body(obs)
    - normalized_obs = normalizer(visible_obs)
    - projected_skill = prior.project(held)
    - local_skill = body.to_local(obs, projected_skill)
    - policy_input = view(normalized_obs, local_skill)
    - return policy_input
  fit(window, weight=1):
    - rotated_window = body.rotate_randomly(window)
    - window_skill = prior.held(rotated_window.skill)
    - method.fit(rotated_window, window_skill, weight)
events:
  draw_skill:
    at: act
    do:
      - age, is_due = timer(age)
      - skill = prior.sample() if is_due
  replan:
    at: act
    when: $method.plans
    do:
      - skill = method.aim(obs, goal, skill)
  choose:
    at: act
    do:
      - policy_input = see(obs, skill)
      - action = learner.act(policy_input)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, action=action, next_obs=next_obs, skill=skill)
  normalize:
    at: step
    do:
      - visible_obs = body(obs)
      - normalizer.update(visible_obs)
  train_model:
    at: {every: $train_every, after: $warmup_steps}
    times: $model_updates
    do:
      - window = model_sampler.sample($batch_size)
      - fit(window)
  rescale:
    at: {every: $train_every, after: $warmup_steps}
    when: $method.rescales
    do:
      - window = model_sampler.sample($batch_size)
      - method.rescale(window)
  train_skills:
    at: {every: $train_every, after: $warmup_steps, rate: $updates_per_step}
    do:
      - window = sampler.sample($batch_size)
      - window_skill = prior.held(window.skill, $relabel_share)
      - rewards = method.pay(window, window_skill)
      - batch = returns(window, rewards)
      - policy_input = see(batch.obs, window_skill)
      - next_policy_input = see(batch.next_obs, window_skill)
      - learner.learn(policy_input, batch.action, batch.reward, batch.discount, next_policy_input)
      - log(skill_reward=rewards)
modes:
  follow:
    inputs:
      skill: $skill_space
    events: [choose]
    probes:
      skills: {type: SkillCoverage, skill: $prior, position: $position, episodes: 4}
  plan:
    when: $method.plans
    inputs:
      goal: $method.planner.goal_space
    events: [replan, choose]
    probes:
      planner: {type: GoalReaching, position: $position, repeats: 1}
