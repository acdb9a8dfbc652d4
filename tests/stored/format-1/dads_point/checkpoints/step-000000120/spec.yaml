version: 1
env:
  id: skillwire/Point-v0
  count: 2
  max_episode_steps: 10
run:
  steps: 120
  eval_every: 0
  eval_episodes: 1
  log_every: 60
params:
  position: $env.position
  hold: 10
  hidden: [4]
  lr: 0.001
  tau: 0.01
  temperature: 0.1
  batch_size: 8
  gamma: 0.9
  n_step: 1
  capacity: 20000
  warmup_steps: 40
  train_every: 20
  updates_per_step: 0.128
  model_updates: 8
  model_lr: 0.001
  rivals: 32
  relabel_share: 0
  skill_gain: 1
  plan_hold: 2
spaces:
  observation: $env.observation_space
  action: $env.action_space
  skill_space: {type: Box, low: -1, high: 1, shape: [2]}
components:
  prior: {type: SkillPrior, space: $skill_space}
  timer: {type: Timer, period: $hold}
  body: {type: Select, input: $observation, drop: $position}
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
        actor: {type: StochasticPolicy, input: $observation, output: $action, hidden: $hidden, activation: $activation, encoder: $encoder}
        critic: {type: QNetwork, input: $observation, action: $action, hidden: $hidden, activation: $activation, encoder: $encoder, ensemble: 2}
        target: {type: TargetNetwork, of: $critic, tau: $tau}
        warmup: {type: RandomWarmup, action: $action, steps: $warmup_steps}
        temperature: {type: EntropyTemperature, action: $action, initial: $parent.temperature, learned: false}
        soft_value: {type: SoftValue}
        td_loss: {type: TDLoss}
        policy_loss: {type: SoftPolicyLoss}
        critic_optimizer: {type: Adam, of: $critic, lr: $lr}
        actor_optimizer: {type: Adam, of: [$actor, $temperature], except_for: $encoder, lr: $lr}
      flows:
        act(obs, greedy=false):
          - sampled = actor.sample(obs, greedy)
          - action = warmup(sampled)
          - return action
        mode(obs):
          - action = actor.mode(obs)
          - return action
        score(obs, action):
          - log_prob = actor.log_prob(obs, action)
          - return log_prob
        value(obs, action):
          - q = critic.lowest(obs, action)
          - return q
        learn(obs, action, reward, discount, next_obs, weight=1, actor_penalty=0):
          - alpha = temperature()
          - next_action, next_log_prob = actor.sample_with_log_prob(next_obs)
          - next_q = target(next_obs, next_action)
          - next_value = soft_value(next_q, next_log_prob, alpha)
          - q = critic(obs, action)
          - critic_loss, td_error = td_loss(q, reward, discount, next_value, weight)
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
  model_sampler: {type: WindowSampler, of: $memory, length: $n_step, within: skill}
  returns: {type: NStepReturns, gamma: $gamma}
  features: {type: Select, input: $observation, keep: $position}
  mean_move: {type: MeanMove}
  dynamics: {type: MixtureDynamics, state: $features.output_space, hide: all, skill: $skill_space, steps: $n_step, hidden: $hidden}
  likelihood: {type: LikelihoodLoss}
  model_optimizer: {type: Adam, of: $dynamics, lr: $model_lr}
  skill_reward: {type: PredictabilityReward, model: $dynamics, rivals: $rivals}
  planner: {type: MPPIPlanner, model: $dynamics, hold: $plan_hold}
  plan_timer: {type: Timer, period: $plan_hold}
state:
  skill: $skill_space
  age: int
  plan: $planner.plan_space
flows:
  see(obs, held):
    - senses = body(obs)
    - scaled = normalizer(senses)
    - seen = view(scaled, held)
    - return seen
  measure(window):
    - states = features(window.obs)
    - next_states = features(window.next_obs)
    - start, held, move = mean_move(states, window.skill, next_states, window.valid)
    - return start, held, move
  fit(window, weight=1):
    - start, held, move = measure(window)
    - dynamics.observe(start, move)
    - log_prob = dynamics.log_prob(start, held, move)
    - model_loss = likelihood(log_prob, weight)
    - model_optimizer.minimize(model_loss)
events:
  draw_skill:
    at: act
    do:
      - age, due = timer(age)
      - skill = prior.sample() if due
  replan:
    at: act
    do:
      - age, due = plan_timer(age)
      - start = features(obs)
      - skill, plan = planner(start, goal, plan) if due
  choose:
    at: act
    do:
      - seen = see(obs, skill)
      - action = learner.act(seen)
      - return action
  remember:
    at: step
    do:
      - memory.add(obs=obs, action=action, next_obs=next_obs, skill=skill)
  normalize:
    at: step
    do:
      - senses = body(obs)
      - normalizer.update(senses)
  train_model:
    at: {every: $train_every, after: $warmup_steps}
    times: $model_updates
    do:
      - window = model_sampler.sample($batch_size)
      - fit(window)
  rescale:
    at: {every: $train_every, after: $warmup_steps}
    do:
      - window = model_sampler.sample($batch_size)
      - start, _, _ = measure(window)
      - dynamics.rescale(start)
  train_skills:
    at: {every: $train_every, after: $warmup_steps, rate: $updates_per_step}
    do:
      - window = sampler.sample($batch_size)
      - start, held, move = measure(window)
      - held = prior.relabel(held, $relabel_share)
      - rewards = skill_reward(start, held, move)
      - batch = returns(window, rewards)
      - seen = see(batch.obs, held)
      - next_seen = see(batch.next_obs, held)
      - learner.learn(seen, batch.action, batch.reward, batch.discount, next_seen)
      - log(skill_reward=rewards)
modes:
  follow:
    inputs:
      skill: $skill_space
    events: [choose]
    probes:
      skills: {type: SkillCoverage, skill: $skill_space, position: $position, episodes: 2}
  plan:
    inputs:
      goal: $planner.goal_space
    events: [replan, choose]
    probes:
      planner: {type: GoalReaching, position: $position, goals: $observation, repeats: 1, radius: 1}
